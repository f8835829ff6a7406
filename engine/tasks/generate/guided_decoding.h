// What a request adds to plain sampling: logit biases, penalties, a grammar and log probabilities.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/tasks/generate/chat/answer_guide.h"
#include "engine/tasks/generate/logit_processor.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {

inline constexpr int kMaxTopLogprobs = 20;

struct GuidedDecodingOptions {
  std::map<TokenId, float> logit_bias;
  // Subtracted from the logit of each token already in the answer: `presence_penalty` once, and
  // `frequency_penalty` for each occurrence.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::optional<GuideOptions> guide;
  // If set, each token's log probability is returned, with those of this many of the likeliest
  // tokens.
  std::optional<int> top_logprobs;
  // A task's own rules, which change the logits after the model's rules. May be empty.
  std::function<void(std::span<float> logits)> steer;

  Status Check(int vocabulary_size, bool has_text) const;
};

// Under the model's own distribution, before any bias, penalty, temperature or grammar.
struct TokenLogprob {
  TokenId token;
  float logprob;
  std::vector<std::pair<TokenId, float>> top;
};

class GuidedDecoding {
 public:
  // `options` must have passed Check.
  GuidedDecoding(GuidedDecodingOptions options, const Tokenizer* tokenizer,
                 std::vector<TokenId> end_tokens, LogitProcessor processor);

  // Chooses the token that follows `tokens`. `sample(logits, again)` draws a token; `again` asks
  // for a second, independent draw. May overwrite `logits`. `spare` is working memory.
  Result<TokenId> Choose(std::span<const TokenId> tokens, std::span<float> logits,
                         std::vector<float>& spare,
                         FunctionRef<Result<TokenId>(std::span<float>, bool)> sample);

  // Changes a draft model's logits as Choose would, apart from the grammar. The last `guesses` of
  // `tokens` are not chosen yet.
  void SteerGuess(std::span<const TokenId> tokens, size_t guesses, std::span<float> logits);

  // StepEntry::candidates for `rows` successive rows, of which the first follows `length` tokens,
  // if drawing a token needs `drawn` candidates.
  int CountCandidates(int drawn, size_t length, size_t rows) const;

  // Whether a grammar holds from the first token.
  bool constrains() const { return constrains_; }
  bool must_end() const { return guide_ && guide_->must_end(); }
  std::vector<TokenLogprob> TakeLogprobs() { return std::exchange(logprobs_, {}); }

 private:
  std::span<float> Biased(std::span<const float> logits, std::vector<float>& spare) const;
  void AddBiases(std::span<float> logits) const;
  std::span<float> Processed(std::span<const TokenId> tokens, std::span<float> logits);
  bool IsEnd(TokenId token) const;
  bool Allows(TokenId token);
  Result<bool> Accept(TokenId token);
  void Forbid(std::span<float> logits);
  void NoteLogprobs(std::span<float> logits, TokenId token, std::vector<float>& spare);

  GuidedDecodingOptions options_;
  std::vector<TokenId> end_tokens_;
  LogitProcessor processor_;
  std::optional<AnswerGuide> guide_;
  bool constrains_ = false;
  std::map<TokenId, int> counts_;
  std::vector<TokenLogprob> logprobs_;
};

}  // namespace hearth
