// A decoder with no weights, which also checks that its caller keeps the Decoder's rules.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "engine/state/decoder.h"
#include "tests/support/candidates.h"

namespace hearth {

class ScriptedDecoder final : public Decoder {
 public:
  // Fills the zeroed `logits` that follow `context`.
  using Script = std::function<void(std::span<const TokenId> context, std::span<float> logits)>;

  static constexpr size_t kPageBytes = 4096;

  ScriptedDecoder(const DecoderLimits& limits, Script script,
                  const SequenceLayout& layout = {kPageBytes})
      : limits_(limits), layout_(layout), script_(std::move(script)) {}

  DecoderLimits limits() const override { return limits_; }
  SequenceLayout layout() const override { return layout_; }

  std::optional<Error> failure;
  std::vector<int> rows_by_step;
  bool omits = true;  // Every logit that StepEntry::candidates lets it.
  int64_t omitted = 0;

 private:
  Result<std::span<float>> Run(std::span<const StepEntry> entries) override {
    if (failure) return Failure(*failure);
    const size_t width = limits_.vocabulary_size;
    std::set<const KvSequence*> sequences;
    int rows = 0;
    logits_.clear();
    for (const StepEntry& entry : entries) {
      const auto [sequence, tokens, logit_rows] =
          std::tuple(entry.sequence, entry.tokens, entry.logit_rows);
      const int count = static_cast<int>(tokens.size());
      EXPECT_TRUE(sequences.insert(sequence).second && count > 0 && logit_rows <= count);
      std::vector<TokenId> context(sequence->tokens().begin(), sequence->tokens().end());
      context.insert(context.end(), tokens.begin(), tokens.end());
      EXPECT_LE(context.size(), limits_.context_length);
      rows += count;
      for (int later = logit_rows - 1; later >= 0; --later) {
        logits_.resize(logits_.size() + width);
        script_(std::span(context).first(context.size() - later), std::span(logits_).last(width));
        if (omits) Omit(entry.candidates, std::span(logits_).last(width));
      }
    }
    EXPECT_LE(rows, limits_.step_rows);
    EXPECT_LE(logits_.size(), limits_.logit_rows * width);
    rows_by_step.push_back(rows);
    return logits_;
  }

  void Omit(size_t candidates, std::span<float> row) {
    if (candidates == 0 || candidates >= row.size()) return;
    const std::vector<bool> is_candidate = CandidatesOf(row, candidates);
    for (size_t at = 0; at < row.size(); ++at) {
      if (is_candidate[at]) continue;
      row[at] = kOmittedLogit;
      ++omitted;
    }
  }

  DecoderLimits limits_;
  SequenceLayout layout_;
  Script script_;
  std::vector<float> logits_;
};

}  // namespace hearth
