#include "engine/state/decoder.h"

#include <algorithm>

namespace hearth {

Result<std::span<float>> Decoder::Step(std::span<const StepEntry> entries) {
  HEARTH_TRY(CheckAndReserve(entries));
  if (entries.empty()) return {};
  Result<std::span<float>> logits = Run(entries);
  for (const StepEntry& entry : entries) {
    if (logits) {
      entry.sequence->Append(entry.tokens.first(entry.tokens.size() - entry.drafts));
    } else {
      entry.sequence->AbandonReserved();
    }
  }
  return logits;
}

Status Decoder::Accept(const StepEntry& entry, int count) {
  if (count == 0) return {};
  Status replayed = Replay(entry, count);
  if (replayed) {
    entry.sequence->Append(entry.tokens.last(entry.drafts).first(count));
  } else {
    entry.sequence->AbandonReserved();
  }
  return replayed;
}

Status Decoder::CheckAndReserve(std::span<const StepEntry> entries) const {
  const DecoderLimits most = limits();
  size_t rows = 0, logit_rows = 0;
  for (const StepEntry& entry : entries) {
    const size_t count = entry.tokens.size();
    rows += count;
    logit_rows += entry.logit_rows;
    if (count == 0 || entry.logit_rows < 0 || static_cast<size_t>(entry.logit_rows) > count ||
        entry.drafts < 0 || entry.drafts >= std::max(entry.logit_rows, 1) ||
        rows > static_cast<size_t>(most.step_rows) ||
        logit_rows > static_cast<size_t>(most.logit_rows)) {
      return Fail(ErrorCode::kInvalidArgument,
                  "a step takes up to {} tokens, at least one for each sequence, and gives up to "
                  "{} rows of logits",
                  most.step_rows, most.logit_rows);
    }
    if (entry.sequence->layout() != layout()) {
      return Fail(ErrorCode::kInvalidArgument, "the KV pages are another model's");
    }
    if (entry.sequence->size() + static_cast<int>(count) > most.context_length) {
      return Fail(ErrorCode::kContextOverflow, "{} tokens do not fit the model's context of {}",
                  entry.sequence->size() + count, most.context_length);
    }
    const int crossed = entry.cross_kv != nullptr ? entry.cross_kv->size() : 0;
    if (most.cross_length > 0 && (crossed < 1 || crossed > most.cross_length)) {
      return Fail(ErrorCode::kUnsupported,
                  "the model's decoder needs 1 to {} positions from its encoder",
                  most.cross_length);
    }
    HEARTH_REQUIRE(most.cross_length == 0 || entry.cross_kv->allocator() == allocator(),
                   "the cross-attention KV is another device's");
    const bool takes_rows = most.row_width > 0 && entry.given_rows.size() == count;
    for (size_t at = 0; at < count; ++at) {
      const TokenId token = entry.tokens[at];
      const bool has_row = takes_rows && entry.given_rows[at] != nullptr;
      if ((token < 0 && !has_row) || token >= most.vocabulary_size) {
        return Fail(ErrorCode::kInvalidArgument, "token {} is outside the vocabulary of {}", token,
                    most.vocabulary_size);
      }
    }
  }
  for (const StepEntry& entry : entries) {
    HEARTH_TRY(Reserve(*entry.sequence, static_cast<int>(entry.tokens.size())));
  }
  return {};
}

}  // namespace hearth
