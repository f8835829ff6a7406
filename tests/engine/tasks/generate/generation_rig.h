// Scripts for a ScriptedDecoder, and a batcher that runs generations on one.
#pragma once

#include <numeric>
#include <random>

#include "engine/tasks/generate/batcher.h"
#include "tests/engine/tasks/generate/scripted_decoder.h"
#include "tests/support/results.h"

namespace hearth {

using Tokens = std::vector<TokenId>;
using Script = ScriptedDecoder::Script;

inline constexpr DecoderLimits kLimits{
    .vocabulary_size = 400, .context_length = 300, .step_rows = 32, .logit_rows = 16};

// Whatever came before, the token at position i is text[i].
inline Script Recites(const Tokens& text) {
  return [text](auto context, auto logits) { logits[text.at(context.size())] = 1; };
}

// Mostly follows the last token, so that guesses are often right; but all the context matters.
inline void Rambles(std::span<const TokenId> context, std::span<float> logits) {
  std::minstd_rand random(
      std::accumulate(context.begin(), context.end(), 1U,
                      [](unsigned hash, TokenId id) { return hash * 31 + id; }));
  logits[(context.back() * 5 + 3) % 16] = 12;
  logits[random() % 16] += static_cast<float>(random() % 14);
}

inline Tokens Count(int count, TokenId first = 0) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

inline Tokens Generated(const Generation& generation) {
  return {generation.tokens().begin() + generation.prompt_tokens(), generation.tokens().end()};
}

struct Rig {
  explicit Rig(Script script, const DecoderLimits& limits = kLimits, int pages = 1000)
      : pool(pages * ScriptedDecoder::kPageBytes), decoder(limits, std::move(script)) {}

  Result<std::unique_ptr<Generation>> Try(GenerationRequest request) {
    return Generation::Start(decoder.limits(), tokenizer, std::move(request), cache);
  }

  Generation& Start(GenerationRequest request) {
    owned.push_back(Must(Try(std::move(request))));
    return *all.emplace_back(owned.back().get());
  }

  void Step() {
    uint64_t bound = pool.used_bytes();
    for (const Generation* each : all) {
      bound += each->BytesToGoOn(each->cache(), decoder.limits().step_rows);
      if (const DraftState& draft = each->draft_state(); draft.attached())
        bound += DraftState::BytesToGrow(draft.cache(), each->next_cache_size(), kLimits.step_rows);
    }
    batcher.Step(all);
    EXPECT_LE(pool.used_bytes(), bound);
    for (const Generation* generation : all) {
      EXPECT_EQ(generation->cache().CommonPrefix(generation->tokens()), generation->cache().size());
    }
  }

  void Finish() {
    for (int steps = 0; !std::ranges::all_of(all, &Generation::done); ++steps) {
      ASSERT_LT(steps, 10'000);
      Step();
    }
  }

  Generation& Run(GenerationRequest request) {
    Generation& generation = Start(std::move(request));
    Finish();
    return generation;
  }

  // The time taken so far, in one-row steps, if each row past three adds a quarter.
  double Cost() const {
    double cost = 0;
    for (const int rows : std::span(decoder.rows_by_step).subspan(1)) {
      cost += 1 + 0.1 * std::min(rows - 1, 2) + 0.25 * std::max(rows - 3, 0);
    }
    return cost;
  }

  PagePool pool;
  ScriptedDecoder decoder;
  Batcher batcher{decoder};
  KvSequence cache{pool, {ScriptedDecoder::kPageBytes}};
  const Tokenizer* tokenizer = nullptr;
  std::vector<std::unique_ptr<Generation>> owned;
  std::vector<Generation*> all;
};

}  // namespace hearth
