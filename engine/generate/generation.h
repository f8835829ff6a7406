// One request, from its prompt to its last token.
//
//   HEARTH_ASSIGN(auto generation, Generation::Start(limits, tokenizer, request, sequence));
//   while (!generation->done()) {
//     batcher.Step({{generation.get()}});
//     std::cout << generation->TakeOutput().text;
//   }
//
// A generation belongs to one thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/cache/kv_sequence.h"
#include "engine/package/generation_defaults.h"
#include "engine/runtime/decoder.h"

namespace hearth {

class Tokenizer;

struct GenerationRequest {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  uint64_t seed = 0;
  std::optional<int> max_tokens;  // Unset: until an end token or the end of the context.
  std::vector<TokenId> end_tokens;
  std::vector<std::string> stop_strings;
  bool speculate = true;  // Never changes the output.
};

enum class FinishReason { kStop, kLength, kCancelled };

struct GenerationOutput {
  std::vector<TokenId> tokens;  // An end token is among them, and has no text.
  std::string text;             // Valid UTF-8, with no part of a stop string.
};

class Generation {
 public:
  // Keeps the part of `cache` that the prompt starts with. Refuses an empty prompt, one that is
  // too long, ids outside the vocabulary and options out of range. Without a `tokenizer` (which
  // must outlive the generation) there is no text.
  static Result<std::unique_ptr<Generation>> Start(const DecoderLimits& limits,
                                                   const Tokenizer* tokenizer,
                                                   GenerationRequest request, KvSequence cache);

  // What was produced since the last call.
  GenerationOutput TakeOutput();

  void Cancel();

  bool done() const;
  // Only once done().
  const Result<FinishReason>& outcome() const;

  bool prefilling() const;
  int prompt_tokens() const;
  int cached_tokens() const;
  int generated_tokens() const;

  // The prompt, then everything generated.
  std::span<const TokenId> tokens() const;

  // The KV of a prefix of tokens(). Copy it to keep it for the next turn.
  const KvSequence& cache() const;
};

}  // namespace hearth
