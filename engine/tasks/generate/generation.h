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
#include "engine/tasks/generate/draft_state.h"
#include "engine/tasks/generate/guided_decoding.h"
#include "engine/tasks/generate/ngram_drafter.h"
#include "engine/tasks/generate/prompt_span.h"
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
  std::optional<AnswerParser> parser;  // For a chat's answer.
  // Speculation never changes the output, provided that the decoder computes the same bits for a
  // row in any batch.
  bool speculate = true;
  GuidedDecodingOptions guided;
  // From the model's configuration. Its stop strings do not count towards the request's limit.
  LogitRules rules;
  std::vector<std::string> model_stop_strings;
  const Adapter* adapter = nullptr;  // See StepEntry. It must outlive the generation.
  std::vector<PromptSpan> spans;     // In order, apart, and within the prompt.
  // For a decoder with cross-attention: the text that its encoder reads, and an empty sequence for
  // that text's KV.
  std::vector<TokenId> source;
  std::optional<KvSequence> cross_kv;
};

enum class FinishReason { kStop, kLength, kCancelled };

// Its text is valid UTF-8, with no part of a stop string.
struct GenerationOutput : AnswerParts {
  std::vector<TokenId> tokens;  // Includes any end token, which has no text.
  std::vector<TokenLogprob> logprobs;
};

class Generation {
 public:
  // Reuses the prefix that `cache` shares with the prompt. Refuses an empty prompt, a prompt that
  // is too long, ids outside the vocabulary and options out of range. `tokenizer` must outlive the
  // generation; if it is null, the output has no text.
  static Result<std::unique_ptr<Generation>> Start(const DecoderLimits& limits,
                                                   const Tokenizer* tokenizer,
                                                   GenerationRequest request, KvSequence cache);

  // What was produced since the last call.
  GenerationOutput TakeOutput();

  void Cancel();

  // Suspend takes the KV cache away. The generation later continues with the same tokens, and
  // prefills whatever the cache given to Resume, if any, does not cover.
  KvSequence Suspend();
  void Resume(KvSequence cache);

  // Whether the generation cannot take a step until an encoder has run: to fill cross_kv() from
  // source(), or to give NextSpanToEncode() its rows. Spans that the cache covers need none.
  bool needs_encoding() const;
  std::span<const TokenId> source() const { return source_; }
  KvSequence& cross_kv() { return *cross_kv_; }
  std::span<const PromptSpan> spans() const { return spans_; }
  const PromptSpan* NextSpanToEncode() const;
  void SetRows(const PromptSpan& span, SharedRows rows);

  // Asks for a checkpoint at a position where the prompt parts from another one.
  void ExpectFork(int position) { fork_ = position; }

  // The most that `cache`, which holds a prefix of tokens(), must grow until the next token is out.
  size_t BytesToGoOn(const KvSequence& cache, int step_rows) const;

  size_t cross_kv_bytes() const { return cross_kv_ ? cross_kv_->bytes() : 0; }

  bool done() const { return done_; }
  // Valid only once done() is true.
  const Result<FinishReason>& outcome() const { return outcome_; }
  std::string stop_string() const { return stream_ ? stream_->stop_string() : ""; }

  // True until the first token is generated, and whenever more than the last token lacks KV, as
  // after Suspend.
  bool prefilling() const { return !done_ && (generated_tokens() == 0 || Pending().size() > 1); }
  // The most tokens that the cache may hold once the next token is out.
  int next_cache_size() const { return static_cast<int>(tokens_.size()) + MostGuesses(); }
  int prompt_tokens() const { return prompt_tokens_; }
  // The length that decides the position tables: the prompt's, until the sequence is computed again
  // (see SequenceLayout::recomputes_at_switch).
  int tables_length() const { return tables_length_; }
  int cached_tokens() const { return cached_tokens_; }
  int generated_tokens() const { return static_cast<int>(tokens_.size()) - prompt_tokens_; }

  // The draft tokens that speculation ran, and how many of them were accepted.
  int drafted_tokens() const { return drafted_tokens_; }
  int accepted_tokens() const { return accepted_tokens_; }

  // Attach a draft model here, at any time between steps. It is used only if the request
  // speculates.
  DraftState& draft_state() { return draft_state_; }
  const DraftState& draft_state() const { return draft_state_; }

  // The prompt, then everything generated. Never longer than the context.
  std::span<const TokenId> tokens() const { return tokens_; }

  // As tokens(), but see CacheKeys.
  std::span<const TokenId> cache_keys() const { return spans_.empty() ? tokens_ : cache_keys_; }

  // The KV of a prefix of cache_keys(). Copy it to keep it for the next turn, unless there is a
  // source(), on which it depends too.
  const KvSequence& cache() const { return cache_; }

 private:
  friend class Batcher;
  friend class ModelDrafter;

  Generation(const DecoderLimits& limits, const Tokenizer* tokenizer, GenerationRequest request,
             KvSequence cache);

  // The tokens that have no KV yet: the rest of the prompt, or the last one generated.
  std::span<const TokenId> Pending() const { return cache_keys().subspan(cache_.size()); }
  // StepEntry::given_rows for the first `count` of them. It is valid until the next call.
  std::span<const float* const> GivenRows(int count);
  // How many of the pending tokens the next step may take: a state can be copied only between
  // steps.
  int RowsToNextStop() const;
  // Adds the checkpoints that the cache has reached, and releases what it does not need.
  void TidyCache();

  int MostGuesses() const;
  int DraftLimit() const { return prefilling() ? 0 : MostGuesses(); }

  // How many guesses the step being planned has so far.
  int guesses() const { return static_cast<int>(draft_.size()) - 1; }
  float ngram_chance() const { return ngrams_ ? ngrams_->chance() : 0; }
  void DraftFromNgrams(SpeculationPolicy& policy);

  // StepEntry::candidates for a step that gives it this many rows of logits.
  int Candidates(int rows) const {
    return guided_.CountCandidates(CountCandidates(sampling_), tokens_.size(), rows);
  }

  // Samples from each row of `logits` for as long as the draft tokens in `rows` prove right.
  // Returns how many of the drafts now belong in the cache.
  int Advance(std::span<const TokenId> rows, std::span<float> logits, Sampler& sampler);
  void Emit(TokenId token);
  void Finish(Result<FinishReason> outcome);
  // Finishes between steps.
  void Stop(Result<FinishReason> outcome);

  std::vector<TokenId> tokens_;
  std::vector<PromptSpan> spans_;
  std::vector<TokenId> cache_keys_;  // Empty if there are no spans.
  std::vector<const float*> given_rows_;
  const std::vector<TokenId> source_;
  std::optional<KvSequence> cross_kv_;
  KvSequence cache_;
  const Adapter* const adapter_;
  const SamplingOptions sampling_;
  const uint64_t seed_;
  const std::vector<TokenId> end_tokens_;
  const bool forces_end_;
  const int prompt_tokens_;
  int tables_length_;
  const int final_length_;  // The length of `tokens_` at which the generation ends with kLength.
  // The positions of this request's checkpoints, or 0.
  const int turn_end_;
  int fork_ = 0;
  GuidedDecoding guided_;
  int cached_tokens_ = 0;
  bool stepped_ = false;

  std::optional<NgramDrafter> ngrams_;  // Unset if the request does not speculate.
  DraftState draft_state_;
  std::vector<TokenId> draft_;  // The one pending token, and then the guesses.
  int drafted_tokens_ = 0;
  int accepted_tokens_ = 0;

  std::optional<TextStream> stream_;
  size_t taken_tokens_;
  AnswerParts parts_;  // Not yet taken.

  int steps_waited_ = 0;  // Steps since this generation last got a row.
  bool done_ = false;
  Result<FinishReason> outcome_ = FinishReason::kCancelled;
};

}  // namespace hearth
