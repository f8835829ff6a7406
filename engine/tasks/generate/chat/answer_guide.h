// Says which tokens may come next in a constrained answer.
//
// A chat's answer is free in places: in its reasoning, and in its text unless that has a schema. A
// parser follows it there, and hands over to the grammar when the reasoning ends or a call opens.
#pragma once

#include <deque>

#include "engine/tasks/generate/chat/answer_parser.h"
#include "engine/tasks/generate/chat/answer_rules.h"
#include "engine/tasks/generate/constraint/matcher.h"

namespace hearth {

struct GuideOptions {
  AnswerRules rules;
  std::optional<AnswerParser>
      parser;  // Unset if the grammar holds from the first token to the last.
  // After this many tokens of reasoning, `reasoning_closing` is written for the model.
  std::optional<int> reasoning_budget;
  std::vector<TokenId> reasoning_closing;
};

class AnswerGuide {
 public:
  // `tokenizer` must outlive the guide.
  AnswerGuide(GuideOptions options, const Tokenizer& tokenizer);

  std::optional<TokenId> ForcedToken() const;
  bool may_end() const;
  bool must_end() const;

  // Null if the grammar does not hold here. Accept may still refuse a token that this allows.
  const std::vector<bool>* AllowedTokens();
  bool Allows(TokenId token);

  // Returns false, and changes nothing, if `token` cannot come next. It is not an end token.
  Result<bool> Accept(TokenId token);

 private:
  bool IsBinding() const;

  GuideOptions options_;
  const Tokenizer* tokenizer_;
  std::optional<Matcher> matcher_;
  bool is_matching_ = false;
  bool has_called_ = false;
  int reasoning_tokens_ = 0;
  std::deque<TokenId> forced_;
};

}  // namespace hearth
