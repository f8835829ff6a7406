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
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/package/generation_defaults.h"
#include "engine/state/decoder.h"
#include "engine/state/kv_sequence.h"
#include "engine/tasks/generate/drafter.h"
#include "engine/tasks/generate/guided_decoding.h"
#include "engine/tasks/generate/text_stream.h"

namespace hearth {

class Tokenizer;

struct GenerationRequest {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  uint64_t seed = 0;
  std::optional<int> max_tokens;  // Unset: until an end token or the end of the context.
  std::vector<TokenId> end_tokens;
  std::vector<std::string> stop_strings;
  std::optional<AnswerParser> reasoning;  // See TextStream.
  // Never changes the output, if the decoder gives a row the same bits in any batch.
  bool speculate = true;
  GuidedDecodingOptions guided;
  // The model's own. Its stop strings have a limit apart from the request's.
  LogitRules rules;
  std::vector<std::string> model_stop_strings;
};

enum class FinishReason { kStop, kLength, kCancelled };

struct GenerationOutput {
  std::vector<TokenId> tokens;  // An end token is among them, and has no text.
  std::string text;             // Valid UTF-8, with no part of a stop string.
  std::vector<TokenLogprob> logprobs;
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

  // Takes its KV away. It goes on with the same tokens from whatever Resume brings, or from
  // nothing.
  KvSequence Suspend();
  void Resume(KvSequence cache);

  bool done() const { return done_; }
  // Only once done().
  const Result<FinishReason>& outcome() const { return outcome_; }

  // Whether more than the last token has no KV: of the prompt, or after it was suspended.
  bool prefilling() const { return !done_ && (generated_tokens() == 0 || Pending().size() > 1); }
  // The most tokens that the cache may hold once the next token is out.
  int next_cache_size() const { return static_cast<int>(tokens_.size()) + MostGuesses(); }
  int prompt_tokens() const { return prompt_tokens_; }
  int cached_tokens() const { return cached_tokens_; }
  int generated_tokens() const { return static_cast<int>(tokens_.size()) - prompt_tokens_; }

  // The guesses that speculation spent a row on, and those of them that were right.
  int drafted_tokens() const { return drafted_tokens_; }
  int accepted_tokens() const { return accepted_tokens_; }

  // The prompt, then everything generated. Never longer than the context.
  std::span<const TokenId> tokens() const { return tokens_; }

  // The KV of a prefix of tokens(). Copy it to keep it for the next turn.
  const KvSequence& cache() const { return cache_; }

 private:
  friend class Batcher;

  Generation(const DecoderLimits& limits, const Tokenizer* tokenizer, GenerationRequest request,
             KvSequence cache);

  // The tokens that have no KV yet: the rest of the prompt, or the last one generated.
  std::span<const TokenId> Pending() const { return tokens().subspan(cache_.size()); }
  int MostGuesses() const;
  int DraftLimit() const { return prefilling() ? 0 : MostGuesses(); }

  // The one pending token, then at most `limit` guesses. Lasts until the next call.
  std::span<const TokenId> Draft(int limit, SpeculationPolicy& economy);

  // Samples from each row of `logits` for as long as the guesses in `rows` prove right.
  void Advance(std::span<const TokenId> rows, std::span<float> logits, Sampler& sampler);
  void Emit(TokenId token);
  void Finish(Result<FinishReason> outcome);

  std::vector<TokenId> tokens_;
  KvSequence cache_;
  const SamplingOptions sampling_;
  const uint64_t seed_;
  const std::vector<TokenId> end_tokens_;
  const bool forces_end_;
  const int prompt_tokens_;
  const int final_length_;  // Of tokens_, at which the generation ends with kLength.
  GuidedDecoding guided_;
  int cached_tokens_ = 0;
  bool stepped_ = false;

  std::optional<Drafter> drafter_;
  std::vector<TokenId> draft_;
  int drafted_tokens_ = 0;
  int accepted_tokens_ = 0;

  std::optional<TextStream> stream_;
  size_t taken_tokens_;
  std::string text_;  // Not yet taken.

  int steps_waited_ = 0;  // Since its last row.
  bool done_ = false;
  Result<FinishReason> outcome_ = FinishReason::kCancelled;
};

}  // namespace hearth
