// Follows a text through a grammar, a token at a time, and says which tokens may come next.
//
// A state is the set of ways in which the text so far can go on. States and their transitions are
// made when first met, so a byte then costs one look-up.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <tuple>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

class Tokenizer;

class Matcher {
 public:
  // The grammar is finished, and has some text. `tokenizer` must outlive the matcher.
  Matcher(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer);

  // Never a token without text. Always one after which the text could go on in too many ways to
  // follow, so that no valid text is silently out of reach: Accept then fails.
  bool Allows(TokenId token) { return After(token) != kDead; }
  // For each token of the tokenizer. It lasts until the next call.
  const std::vector<bool>& AllowedTokens();

  // Of a token that it allows.
  Status Accept(TokenId token);

  bool may_end() const { return state_ != kTooMany && ways_[state_].front() == kEnd; }
  bool must_end() const { return state_ != kTooMany && ways_[state_].back() == kEnd; }

 private:
  using State = int;
  static constexpr State kUnknown = -1;
  static constexpr State kTooMany = -2;
  static constexpr State kDead = 0;

  // A rule, how far into it the text is, and the place that follows it.
  using Place = int;
  using Frame = std::tuple<Rule, int, Place>;
  static constexpr Place kEnd = 0;

  Place PlaceOf(Rule rule, int count, Place then);
  void Unfold(Place place, std::vector<Place>& next);
  State StateOf(std::vector<Place> places);
  State Intern(std::vector<Place> ways);
  State Transition(State from, uint8_t byte);
  State After(TokenId token);
  void ForgetStates();

  std::shared_ptr<const Grammar> grammar_;
  const Tokenizer* tokenizer_;
  std::vector<Frame> frames_ = {{}};
  std::map<Frame, Place> places_;
  std::vector<std::vector<Place>> ways_;  // Of each state, sorted. Each awaits a byte, or is kEnd.
  std::map<std::vector<Place>, State> states_;
  size_t stored_ways_ = 0;  // Of all states.
  std::vector<std::array<State, 256>> transitions_;
  std::map<State, std::vector<bool>> allowed_;
  State state_ = kDead;
};

}  // namespace hearth
