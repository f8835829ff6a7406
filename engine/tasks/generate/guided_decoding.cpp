#include "engine/tasks/generate/guided_decoding.h"

#include <algorithm>
#include <cmath>

#include "engine/base/memory.h"
#include "engine/tasks/generate/logit_blocks.h"

namespace hearth {
namespace {

// OpenAI's ranges.
constexpr float kMaxBias = 100;
constexpr float kMaxPenalty = 2;

// The mask misses a token that opens a call and then breaks its grammar. Few tokens do.
constexpr size_t kMostRedraws = 64;

}  // namespace

Status GuidedDecodingOptions::Check(int vocabulary_size, bool has_text) const {
  for (const auto& [token, bias] : logit_bias) {
    if (token >= 0 && token < vocabulary_size && std::abs(bias) <= kMaxBias) continue;
    return Fail(ErrorCode::kInvalidArgument,
                "logit_bias gives {} to the token {}; it takes -{} to {}, for tokens below {}",
                bias, token, kMaxBias, kMaxBias, vocabulary_size);
  }
  if (!(std::abs(presence_penalty) <= kMaxPenalty && std::abs(frequency_penalty) <= kMaxPenalty)) {
    return Fail(ErrorCode::kInvalidArgument,
                "presence_penalty and frequency_penalty must be -{0} to {0}", kMaxPenalty);
  }
  if (top_logprobs && (*top_logprobs < 0 || *top_logprobs > kMaxTopLogprobs)) {
    return Fail(ErrorCode::kInvalidArgument, "top_logprobs is {}, but must be 0 to {}",
                *top_logprobs, kMaxTopLogprobs);
  }
  if (guide && !has_text) {
    return Fail(ErrorCode::kInvalidArgument, "structured output needs a model with a tokenizer");
  }
  return {};
}

GuidedDecoding::GuidedDecoding(GuidedDecodingOptions options, const Tokenizer* tokenizer,
                               std::vector<TokenId> end_tokens, LogitProcessor processor)
    : options_(std::move(options)),
      end_tokens_(std::move(end_tokens)),
      processor_(std::move(processor)) {
  if (!options_.guide) return;
  constrains_ = options_.guide->rules.at_start.has_value();
  guide_.emplace(std::move(*options_.guide), *tokenizer);
}

std::span<float> GuidedDecoding::Biased(std::span<const float> logits,
                                        std::vector<float>& spare) const {
  spare.assign(logits.begin(), logits.end());
  AddBiases(spare);
  return spare;
}

void GuidedDecoding::AddBiases(std::span<float> logits) const {
  for (const auto& [token, bias] : options_.logit_bias) logits[token] += bias;
  for (const auto& [token, count] : counts_) {
    logits[token] -=
        options_.presence_penalty + options_.frequency_penalty * static_cast<float>(count);
  }
}

void GuidedDecoding::SteerGuess(std::span<const TokenId> tokens, size_t guesses,
                                std::span<float> logits) {
  AddBiases(logits);
  const std::span<const TokenId> guessed = tokens.last(guesses);
  for (size_t at = 0; at < guesses; ++at) {
    const TokenId token = guessed[at];
    const bool is_new =
        !counts_.contains(token) && std::ranges::count(guessed.first(at), token) == 0;
    logits[token] -= options_.frequency_penalty + (is_new ? options_.presence_penalty : 0);
  }
  processor_.Apply(tokens, logits, guesses);
}

// Each token that a rule lowers may let one more into the draw.
int GuidedDecoding::CountCandidates(int drawn, size_t length, size_t rows) const {
  const std::optional<size_t> by_rules = processor_.MostLowered(length + rows - 1);
  const auto [least, most] = std::minmax(options_.presence_penalty, options_.frequency_penalty);
  if (drawn == 0 || !by_rules || guide_ || options_.top_logprobs || options_.steer || least < 0 ||
      std::ranges::any_of(options_.logit_bias, [](auto& each) { return each.second > 0; })) {
    return 0;
  }
  const size_t penalized = most > 0 ? counts_.size() + rows - 1 : 0;
  const size_t count = drawn + *by_rules + options_.logit_bias.size() + penalized;
  return std::in_range<int>(count) ? static_cast<int>(count) : 0;
}

std::span<float> GuidedDecoding::Processed(std::span<const TokenId> tokens,
                                           std::span<float> logits) {
  processor_.Apply(tokens, logits);
  if (options_.steer) options_.steer(logits);
  // A token is not forced where it would break the grammar.
  const std::span<const TokenId> forced = processor_.Forced(static_cast<int>(tokens.size()));
  if (std::ranges::any_of(forced, [&](TokenId token) { return Allows(token); }))
    ForceTokens(forced, logits);
  return logits;
}

bool GuidedDecoding::IsEnd(TokenId token) const {
  return std::ranges::count(end_tokens_, token) != 0;
}

bool GuidedDecoding::Allows(TokenId token) {
  return !guide_ || (IsEnd(token) ? guide_->may_end() : guide_->Allows(token));
}

Result<bool> GuidedDecoding::Accept(TokenId token) {
  if (!guide_ || IsEnd(token)) return Allows(token);
  return guide_->Accept(token);
}

void GuidedDecoding::Forbid(std::span<float> logits) {
  std::vector<float> ends;
  ends.reserve(end_tokens_.size());
  for (const TokenId token : end_tokens_) ends.push_back(logits[token]);
  const std::vector<bool>* allowed = guide_->AllowedTokens();
  for (size_t token = 0; allowed != nullptr && token < logits.size(); ++token) {
    if (token >= allowed->size() || !(*allowed)[token]) logits[token] = kForbidden;
  }
  for (size_t at = 0; at < ends.size(); ++at) {
    logits[end_tokens_[at]] = guide_->may_end() ? ends[at] : kForbidden;
  }
}

// A model mostly keeps to the grammar by itself, and checking one token costs next to nothing. Only
// after one that does not fit is every token checked. The distribution is the same as if that came
// first, but for where top-k and top-p cut.
Result<TokenId> GuidedDecoding::Choose(
    std::span<const TokenId> tokens, std::span<float> logits, std::vector<float>& spare,
    FunctionRef<Result<TokenId>(std::span<float>, bool)> sample) {
  const auto draw = [&](std::span<float> row, bool again) -> Result<TokenId> {
    HEARTH_TRY(CheckSomeTokenIsLeft(row));
    return sample(row, again);
  };
  const bool penalizes = options_.presence_penalty != 0 || options_.frequency_penalty != 0;
  if (!guide_ && !options_.top_logprobs && options_.logit_bias.empty() && !penalizes) {
    return draw(Processed(tokens, logits), false);
  }
  TokenId token = 0;
  if (const std::optional<TokenId> forced = guide_ ? guide_->ForcedToken() : std::nullopt) {
    token = *forced;
    HEARTH_REQUIRE(token < std::ssize(logits), "the model lacks a token of its own tokenizer");
  } else {
    HEARTH_ASSIGN(token, draw(Processed(tokens, Biased(logits, spare)), false));
  }
  for (std::vector<TokenId> refused;;) {
    HEARTH_ASSIGN(const bool fits, Accept(token));
    if (fits) break;
    if (refused.size() == kMostRedraws || std::ranges::count(refused, token) != 0)
      return Fail(ErrorCode::kUnsupported, "the model has no token that fits what must come next");
    refused.push_back(token);
    Forbid(Processed(tokens, Biased(logits, spare)));
    for (const TokenId each : refused) spare[each] = kForbidden;
    HEARTH_ASSIGN(token, draw(spare, true));
  }
  if (penalizes) ++counts_[token];
  if (options_.top_logprobs) NoteLogprobs(logits, token, spare);
  return token;
}

void GuidedDecoding::NoteLogprobs(std::span<float> logits, TokenId token,
                                  std::vector<float>& spare) {
  TokenLogprob& note = logprobs_.emplace_back(TokenLogprob{token, logits[token]});
  const size_t wanted = std::max(1, options_.top_logprobs.value_or(0));
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    if (note.top.size() == wanted && logits[id] <= note.top.back().second) continue;
    const auto place = std::ranges::upper_bound(note.top, logits[id], std::greater(),
                                                &std::pair<TokenId, float>::second);
    note.top.insert(place, {id, logits[id]});
    if (note.top.size() > wanted) note.top.pop_back();
  }
  const float largest = note.top[0].second;
  ToWeights(logits, largest, 1);
  spare.resize(CeilDiv(logits.size(), kLogitBlock));
  const auto total = static_cast<float>(largest + std::log(SumBlocks(logits, spare)));
  note.logprob -= total;
  if (options_.top_logprobs == 0) note.top.clear();
  for (auto& [id, logprob] : note.top) logprob -= total;
}

}  // namespace hearth
