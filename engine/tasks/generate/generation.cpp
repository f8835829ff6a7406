#include "engine/tasks/generate/generation.h"

#include <algorithm>
#include <utility>

#include "engine/tasks/generate/sampler.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

Status CheckRequest(const DecoderLimits& limits, const GenerationRequest& request, bool has_text) {
  if (request.prompt.empty()) return Fail(ErrorCode::kInvalidArgument, "the prompt is empty");
  if (std::ssize(request.prompt) > limits.context_length) {
    return Fail(ErrorCode::kContextOverflow,
                "the prompt has {} tokens, but the model's context holds {}", request.prompt.size(),
                limits.context_length);
  }
  for (const std::vector<TokenId>* ids : {&request.prompt, &request.source}) {
    for (const TokenId id : *ids) {
      HEARTH_REQUIRE(id >= 0 && id < limits.vocabulary_size,
                     "the token {} is outside the vocabulary of {}", id, limits.vocabulary_size);
    }
  }
  if (request.max_tokens && *request.max_tokens < 0) {
    return Fail(ErrorCode::kInvalidArgument, "max_tokens is {}, but must be at least 0",
                *request.max_tokens);
  }
  if (!has_text && !(request.stop_strings.empty() && request.model_stop_strings.empty())) {
    return Fail(ErrorCode::kInvalidArgument, "stop strings need a model with a tokenizer");
  }
  HEARTH_TRY(request.guided.Check(limits.vocabulary_size, has_text));
  HEARTH_TRY(CheckStopStrings(request.stop_strings));
  HEARTH_TRY(CheckStopStrings(request.model_stop_strings));
  HEARTH_TRY(CheckLogitRules(request.rules, limits.vocabulary_size));
  return CheckSamplingOptions(request.sampling);
}

// Where the next prompt of a chat is sure to agree with this one. A template may write an answer's
// opening differently once the answer is history, so that is after the last message's end token.
// Without such a token nearby, it is before the last token, which a repeated prompt runs again.
int FindTurnEnd(std::span<const TokenId> prompt, std::span<const TokenId> end_tokens) {
  constexpr int kLongestOpening = 16;
  const int last = static_cast<int>(prompt.size()) - 1;
  for (int end = last; end > std::max(0, last - kLongestOpening); --end) {
    if (std::ranges::count(end_tokens, prompt[end - 1]) != 0) return end;
  }
  return last;
}

}  // namespace

Result<std::unique_ptr<Generation>> Generation::Start(const DecoderLimits& limits,
                                                      const Tokenizer* tokenizer,
                                                      GenerationRequest request, KvSequence cache) {
  HEARTH_TRY(CheckRequest(limits, request, tokenizer != nullptr));
  std::erase_if(request.end_tokens,
                [&](TokenId id) { return id < 0 || id >= limits.vocabulary_size; });
  return std::unique_ptr<Generation>(
      new Generation(limits, tokenizer, std::move(request), std::move(cache)));
}

Generation::Generation(const DecoderLimits& limits, const Tokenizer* tokenizer,
                       GenerationRequest request, KvSequence cache)
    : tokens_(std::move(request.prompt)),
      spans_(std::move(request.spans)),
      cache_keys_(spans_.empty() ? std::vector<TokenId>() : CacheKeys(tokens_, spans_)),
      source_(std::move(request.source)),
      cross_kv_(std::move(request.cross_kv)),
      cache_(std::move(cache)),
      adapter_(request.adapter),
      sampling_(request.sampling),
      seed_(request.seed),
      end_tokens_(std::move(request.end_tokens)),
      forces_end_(!request.rules.forced_eos_tokens.empty()),
      prompt_tokens_(static_cast<int>(tokens_.size())),
      tables_length_(prompt_tokens_),
      final_length_(prompt_tokens_ + std::min(limits.context_length - prompt_tokens_,
                                              request.max_tokens.value_or(limits.context_length))),
      turn_end_(FindTurnEnd(tokens_, end_tokens_)),
      guided_(std::move(request.guided), tokenizer, end_tokens_,
              LogitProcessor(std::move(request.rules), sampling_.repetition_penalty, end_tokens_,
                             {prompt_tokens_, final_length_}, source_)),
      taken_tokens_(tokens_.size()) {
  Resume(cache_);
  if (request.speculate) ngrams_.emplace();
  if (tokenizer != nullptr) {
    // After a special token, such as the one that opens an answer, a new text begins. A grammar
    // sees every byte of a token, so the text must too.
    const bool continues_text =
        guided_.constrains() || !tokenizer->TokenBytes(tokens_.back()).empty();
    std::ranges::move(request.model_stop_strings, std::back_inserter(request.stop_strings));
    stream_.emplace(*tokenizer, continues_text, std::move(request.stop_strings),
                    std::move(request.parser));
    if (guided_.constrains()) stream_->KeepSpaces();
  }
  if (final_length_ == prompt_tokens_) Finish(FinishReason::kLength);
}

GenerationOutput Generation::TakeOutput() {
  const auto fresh = tokens().subspan(std::exchange(taken_tokens_, tokens_.size()));
  return {std::exchange(parts_, {}), {fresh.begin(), fresh.end()}, guided_.TakeLogprobs()};
}

void Generation::Cancel() { Stop(FinishReason::kCancelled); }

KvSequence Generation::Suspend() {
  KvSequence taken = cache_;
  cache_.Rewind(0);
  if (cross_kv_) cross_kv_->Rewind(0);
  return taken;
}

void Generation::Resume(KvSequence cache) {
  cache_ = std::move(cache);
  cache_.BeginPrompt(tables_length_);
  // The last token is run again even if it is cached, since its logits were not kept.
  int known = std::min(cache_.CommonPrefix(cache_keys()), static_cast<int>(tokens_.size()) - 1);
  for (const PromptSpan& span : spans_) {
    // A part of the hash may agree by chance.
    if (known > span.first && known < span.first + std::min(span.count, PromptSpan::kHashKeys))
      known = span.first;
  }
  cache_.Rewind(known);
  TidyCache();
  if (!stepped_) cached_tokens_ = cache_.size();
}

size_t Generation::BytesToGoOn(const KvSequence& cache, int step_rows) const {
  const int checkpoints = (turn_end_ > cache.size() ? 1 : 0) + (fork_ > cache.size() ? 1 : 0);
  const int uncrossed = cross_kv_ ? static_cast<int>(source_.size()) - cross_kv_->size() : 0;
  return cache.BytesToGrow(next_cache_size() - cache.size(), step_rows, checkpoints) +
         (uncrossed > 0 ? cross_kv_->BytesToGrow(uncrossed, step_rows, 0) : 0);
}

bool Generation::needs_encoding() const {
  return !done_ &&
         (cross_kv_ ? cross_kv_->size() < std::ssize(source_) : NextSpanToEncode() != nullptr);
}

const PromptSpan* Generation::NextSpanToEncode() const {
  const auto found = std::ranges::find_if(
      spans_, [&](const PromptSpan& span) { return !span.rows && span.end() > cache_.size(); });
  return found != spans_.end() ? &*found : nullptr;
}

void Generation::SetRows(const PromptSpan& span, SharedRows rows) {
  spans_[&span - spans_.data()].rows = std::move(rows);
}

std::span<const float* const> Generation::GivenRows(int count) {
  const int first = cache_.size(), end = first + count;
  given_rows_.clear();
  for (const PromptSpan& span : spans_) {
    for (int at = std::max(first, span.first); at < std::min(end, span.end()); ++at) {
      given_rows_.resize(count);
      given_rows_[at - first] =
          span.rows->data() + span.rows->size() / span.count * (at - span.first);
    }
  }
  return given_rows_;
}

int Generation::RowsToNextStop() const {
  int stop = static_cast<int>(tokens_.size());
  for (const int position : {turn_end_, fork_}) {
    if (cache_.layout().state_bytes > 0 && position > cache_.size())
      stop = std::min(stop, position);
  }
  return stop - cache_.size();
}

void Generation::TidyCache() {
  if (!done_ && cache_.layout().recomputes_at_switch) {
    tables_length_ = static_cast<int>(tokens_.size());
    cache_.BeginPrompt(tables_length_);
  }
  cache_.AddCheckpoint(fork_, KvSequence::Reason::kFork);
  cache_.AddCheckpoint(turn_end_, KvSequence::Reason::kTurnEnd);
  cache_.Trim();
  draft_state_.EndStep(tokens_);
}

int Generation::MostGuesses() const {
  if (!ngrams_) return 0;
  // The row after the last guess yields a token too.
  int end = final_length_ - 1;
  // A guess past the switch would be checked with the wrong tables.
  const SequenceLayout& layout = cache_.layout();
  if (layout.recomputes_at_switch && !layout.IsLongPrompt(tables_length_))
    end = std::min(end, layout.short_context);
  return std::clamp(end - static_cast<int>(tokens_.size()), 0, kMaxDraftTokens);
}

void Generation::DraftFromNgrams(SpeculationPolicy& policy) {
  if (ngrams_) ngrams_->Draft(tokens_, DraftLimit(), policy, draft_);
}

int Generation::Advance(std::span<const TokenId> rows, std::span<float> logits, Sampler& sampler) {
  const size_t width = logits.size() / rows.size();
  drafted_tokens_ += static_cast<int>(rows.size()) - 1;
  for (size_t row = 0; row < rows.size() && !done_; ++row) {
    const auto sample = [&](std::span<float> steered, bool again) {
      return sampler.Sample(steered, sampling_, RandomDraw(again ? ~seed_ : seed_, tokens_.size()));
    };
    const Result<TokenId> token =
        guided_.Choose(tokens_, logits.subspan(row * width, width), sampler.spare_row(), sample);
    if (!token) {
      Finish(Failure(token.error()));
      break;
    }
    // Read before Emit, which may move the tokens that `rows` views.
    const bool guessed = row + 1 < rows.size() && rows[row + 1] == *token;
    Emit(*token);
    if (!guessed) break;
    ++accepted_tokens_;
  }
  return std::max(0, static_cast<int>(tokens_.size()) - 1 - cache_.size());
}

void Generation::Emit(TokenId token) {
  tokens_.push_back(token);
  if (!spans_.empty()) cache_keys_.push_back(token);
  if (ngrams_) ngrams_->Observe(tokens_);
  draft_state_.Observe(token);
  const bool is_end = std::ranges::count(end_tokens_, token) != 0;
  // An end that is forced for lack of room is no sign that the answer is whole.
  const bool is_cut = is_end && forces_end_ && std::ssize(tokens_) == final_length_;
  if (!is_cut && (is_end || (stream_ && stream_->Push(token, parts_)) || guided_.must_end())) {
    Finish(FinishReason::kStop);
  } else if (std::ssize(tokens_) == final_length_) {
    Finish(FinishReason::kLength);
  }
}

void Generation::Finish(Result<FinishReason> outcome) {
  if (std::exchange(done_, true)) return;
  const bool stopped = stream_ && stream_->Finish(parts_);
  outcome_ = stopped && outcome == FinishReason::kLength ? FinishReason::kStop : std::move(outcome);
}

void Generation::Stop(Result<FinishReason> outcome) {
  Finish(std::move(outcome));
  cache_.Trim();
}

}  // namespace hearth
