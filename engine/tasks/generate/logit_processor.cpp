#include "engine/tasks/generate/logit_processor.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hearth {
namespace {

// No bias or penalty takes a logit past this, so none overflows or passes for forbidden.
constexpr double kLargestLogit = 1e29;

// A logit that is not finite stays so, for the sampler to report.
void Change(float& logit, double to) {
  if (!std::isfinite(logit) || logit == kForbidden) return;
  logit = static_cast<float>(std::clamp(to, -kLargestLogit, kLargestLogit));
}

void Forbid(std::span<const TokenId> tokens, std::span<float> logits) {
  for (const TokenId token : tokens) logits[token] = kForbidden;
}

void Divide(std::span<const TokenId> tokens, double penalty, std::span<float> logits) {
  for (const TokenId token : tokens) {
    float& logit = logits[token];
    Change(logit, logit < 0 ? logit * penalty : logit / penalty);
  }
}

bool EndsWith(std::span<const TokenId> tokens, std::span<const TokenId> end) {
  return tokens.size() >= end.size() && std::ranges::equal(tokens.last(end.size()), end);
}

// Forbids each token that would complete, after `tokens`, an n-gram that `source` has.
void ForbidRepeats(std::span<const TokenId> source, size_t size, std::span<const TokenId> tokens,
                   std::span<float> logits) {
  for (size_t start = 0; size > 0 && start + size <= source.size(); ++start) {
    if (EndsWith(tokens, source.subspan(start, size - 1)))
      logits[source[start + size - 1]] = kForbidden;
  }
}

}  // namespace

Status CheckLogitRules(const LogitRules& rules, int vocabulary_size) {
  const auto are_known = [&](const std::vector<TokenId>& tokens) {
    return std::ranges::all_of(tokens, [&](TokenId id) { return id >= 0 && id < vocabulary_size; });
  };
  const auto is_sound = [&](const SequenceBias& each) {
    return !each.tokens.empty() && are_known(each.tokens) && !std::isnan(each.bias);
  };
  if (std::ranges::all_of(rules.sequence_bias, is_sound) &&
      are_known(rules.begin_suppress_tokens) && are_known(rules.forced_bos_tokens) &&
      are_known(rules.forced_eos_tokens) &&
      std::min({rules.no_repeat_ngram_size, rules.encoder_no_repeat_ngram_size,
                rules.decay_start}) >= 0 &&
      rules.encoder_repetition_penalty > 0 && rules.decay_factor > 0) {
    return {};
  }
  return Fail(ErrorCode::kBadFile, "the package's rules for generating are damaged");
}

Status CheckSomeTokenIsLeft(std::span<const float> logits) {
  if (std::ranges::any_of(logits, [](float logit) { return logit != kForbidden; })) return {};
  return Fail(ErrorCode::kUnsupported,
              "the model has no token that fits what must come next, or its generation "
              "configuration forbids them all");
}

void ForceTokens(std::span<const TokenId> forced, std::span<float> logits) {
  if (forced.empty()) return;
  std::ranges::fill(logits, kForbidden);
  for (const TokenId token : forced) logits[token] = 0;
}

LogitProcessor::LogitProcessor(LogitRules rules, float repetition_penalty,
                               std::vector<TokenId> end_tokens, Lengths lengths,
                               std::span<const TokenId> source)
    : rules_(std::move(rules)),
      repetition_penalty_(repetition_penalty),
      end_tokens_(std::move(end_tokens)),
      lengths_(lengths),
      source_(source.begin(), source.end()),
      distinct_source_(source_) {
  std::ranges::sort(distinct_source_);
  distinct_source_.erase(std::unique(distinct_source_.begin(), distinct_source_.end()),
                         distinct_source_.end());
}

void LogitProcessor::Apply(std::span<const TokenId> tokens, std::span<float> logits,
                           size_t guesses) {
  for (const auto& [sequence, bias] : rules_.sequence_bias) {
    if (!EndsWith(tokens, std::span(sequence).first(sequence.size() - 1))) continue;
    float& logit = logits[sequence.back()];
    if (bias <= kForbidden) logit = kForbidden;
    Change(logit, logit + bias);
  }
  Penalize(tokens, guesses, logits);
  ForbidRepeats(tokens, rules_.no_repeat_ngram_size, tokens, logits);
  ForbidRepeats(source_.empty() ? tokens.first(lengths_.prompt) : source_,
                rules_.encoder_no_repeat_ngram_size, tokens, logits);
  const int generated = static_cast<int>(tokens.size()) - lengths_.prompt;
  if (generated < rules_.min_new_tokens || std::ssize(tokens) < rules_.min_length) {
    Forbid(end_tokens_, logits);
  }
  FavorEnds(generated, logits);
  const bool starts_forced = lengths_.prompt == 1 && !rules_.forced_bos_tokens.empty();
  if (generated == (starts_forced ? 1 : 0)) Forbid(rules_.begin_suppress_tokens, logits);
}

std::optional<size_t> LogitProcessor::MostLowered(size_t length) const {
  if (repetition_penalty_ < 1 || rules_.encoder_repetition_penalty != 1 ||
      rules_.decay_factor != 1 || rules_.encoder_no_repeat_ngram_size > 0 ||
      std::ranges::any_of(rules_.sequence_bias, [](auto& each) { return each.bias > 0; })) {
    return std::nullopt;
  }
  size_t count = rules_.sequence_bias.size() + rules_.begin_suppress_tokens.size();
  if (rules_.min_new_tokens > 0 || rules_.min_length > 0) count += end_tokens_.size();
  // Both of these lower only tokens that have occurred.
  if (repetition_penalty_ > 1 || rules_.no_repeat_ngram_size > 0)
    count += seen_.size() + length - tokens_read_;
  return count;
}

std::span<const TokenId> LogitProcessor::Forced(int length) const {
  if (length == lengths_.final - 1 && !rules_.forced_eos_tokens.empty())
    return rules_.forced_eos_tokens;
  return length == 1 ? rules_.forced_bos_tokens : std::span<const TokenId>();
}

void LogitProcessor::Penalize(std::span<const TokenId> tokens, size_t guesses,
                              std::span<float> logits) {
  if (repetition_penalty_ == 1 && rules_.encoder_repetition_penalty == 1) return;
  is_seen_.resize(logits.size());
  for (; tokens_read_ < tokens.size() - guesses; ++tokens_read_) {
    const TokenId token = tokens[tokens_read_];
    if (!is_seen_[token]) seen_.push_back(token);
    is_seen_[token] = true;
    if (std::cmp_less(tokens_read_, lengths_.prompt)) seen_in_prompt_ = seen_.size();
  }
  Divide(source_.empty() ? std::span(seen_).first(seen_in_prompt_) : distinct_source_,
         1.0 / rules_.encoder_repetition_penalty, logits);
  Divide(seen_, repetition_penalty_, logits);
  const std::span<const TokenId> guessed = tokens.last(guesses);
  for (size_t at = 0; at < guesses; ++at) {
    if (is_seen_[guessed[at]] || std::ranges::count(guessed.first(at), guessed[at]) != 0) continue;
    Divide(guessed.subspan(at, 1), repetition_penalty_, logits);
  }
}

void LogitProcessor::FavorEnds(int generated, std::span<float> logits) const {
  if (rules_.decay_factor == 1 || generated <= rules_.decay_start) return;
  const double growth = std::min(
      std::pow(double{rules_.decay_factor}, generated - rules_.decay_start), kLargestLogit);
  for (const TokenId token : end_tokens_) {
    Change(logits[token], logits[token] + std::abs(logits[token]) * (growth - 1));
  }
}

}  // namespace hearth
