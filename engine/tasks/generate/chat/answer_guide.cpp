#include "engine/tasks/generate/chat/answer_guide.h"

#include "engine/text/token_codes.h"

namespace hearth {

AnswerGuide::AnswerGuide(GuideOptions options, const Tokenizer& tokenizer)
    : options_(std::move(options)), tokenizer_(&tokenizer) {
  const AnswerRules& rules = options_.rules;
  const bool in_reasoning = options_.parser && options_.parser->in_reasoning();
  if (rules.grammar) matcher_.emplace(rules.grammar, tokenizer);
  is_matching_ = rules.at_start && !in_reasoning && matcher_->Restart(*rules.at_start, "");
  if (in_reasoning && options_.reasoning_budget == 0)
    forced_.assign(options_.reasoning_closing.begin(), options_.reasoning_closing.end());
}

std::optional<TokenId> AnswerGuide::ForcedToken() const {
  return forced_.empty() ? std::nullopt : std::optional(forced_.front());
}

// After whole calls, free text may go on.
bool AnswerGuide::IsBinding() const {
  return is_matching_ && (options_.rules.at_start || !matcher_->may_end());
}

bool AnswerGuide::may_end() const {
  return is_matching_ ? matcher_->may_end() : !options_.rules.at_start;
}

bool AnswerGuide::must_end() const { return IsBinding() && matcher_->must_end(); }

const std::vector<bool>* AnswerGuide::AllowedTokens() {
  return IsBinding() ? &matcher_->AllowedTokens() : nullptr;
}

// One token may hold both the end of a call and the free text after it.
bool AnswerGuide::Allows(TokenId token) {
  return !IsBinding() || matcher_->Allows(token) ||
         (!options_.rules.at_start && matcher_->EndsWithin(token));
}

Result<bool> AnswerGuide::Accept(TokenId token) {
  if (!Allows(token)) return false;
  const bool goes_on = is_matching_ && matcher_->Allows(token);
  std::optional<AnswerParser>& parser = options_.parser;
  if (!parser) return matcher_->Accept(token).map([] { return true; });

  std::string text = WithTokenCodes(*tokenizer_, {&token, 1});
  if (HasTokenCode(text) && !parser->Knows(text)) text.clear();
  // Within a call, the grammar has checked the token, and the parser holds too much to copy.
  const bool is_settled = has_called_ && goes_on;
  std::optional<AnswerParser> before = is_settled ? std::nullopt : parser;
  AnswerParts ignored;
  parser->Push(text, /*last=*/false, ignored);
  std::optional<AnswerParser::Turn> turn = parser->TakeTurn();
  if (is_settled) turn.reset();

  const AnswerRules& rules = options_.rules;
  const std::optional<Rule> entry = !turn           ? std::nullopt
                                    : turn->is_call ? rules.after_trigger
                                                    : rules.after_reasoning;
  if (entry) {
    if (!matcher_->Restart(*entry, turn->text)) {
      parser = std::move(before);
      return false;
    }
    is_matching_ = true;
    has_called_ = turn->is_call;
  } else {
    is_matching_ = goes_on && !parser->in_reasoning();
    has_called_ = has_called_ && is_matching_;
    if (is_matching_) HEARTH_TRY(matcher_->Accept(token));
  }

  if (!forced_.empty()) {
    forced_.pop_front();
  } else if (parser->in_reasoning()) {
    // The token that opens the reasoning does not count.
    if (before && before->in_reasoning()) ++reasoning_tokens_;
    if (options_.reasoning_budget && reasoning_tokens_ >= *options_.reasoning_budget)
      forced_.assign(options_.reasoning_closing.begin(), options_.reasoning_closing.end());
  }
  if (!parser->in_reasoning()) forced_.clear();
  return true;
}

}  // namespace hearth
