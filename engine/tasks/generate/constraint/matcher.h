// Matches a text against a grammar, a token at a time, and says which tokens may come next.
//
// A state is the set of *ways*: the places in the grammar at which the text so far can continue.
// States and their transitions are built on first use and cached, so a byte then costs one look-up.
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
  // `grammar` must be finished and match some text. `tokenizer` must outlive the matcher.
  Matcher(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer);

  // Starts afresh at `rule`, as if `text` had been accepted. If that text does not fit, it changes
  // nothing and returns false.
  bool Restart(Rule rule, std::string_view text);

  // A special token is matched by its code (token_codes.h). True for a token that leaves too many
  // ways to track, so that no valid text is silently excluded; Accept then fails.
  bool Allows(TokenId token) { return After(token) != kDead; }
  // Whether the first bytes of `token` would complete the text.
  bool EndsWithin(TokenId token);
  // Allows() for each token of the tokenizer. Valid until the next call.
  const std::vector<bool>& AllowedTokens();

  // Advances past `token`, which must be allowed.
  Status Accept(TokenId token);

  bool may_end() const { return state_ != kTooMany && ways_[state_].front() == kEnd; }
  bool must_end() const { return state_ != kTooMany && ways_[state_].back() == kEnd; }

 private:
  using State = int;
  static constexpr State kUnknown = -1;
  static constexpr State kTooMany = -2;
  static constexpr State kDead = 0;

  // A place is an index into `frames_`. A frame is a rule, how far into the rule the text is, and
  // the place that follows the rule.
  using Place = int;
  using Frame = std::tuple<Rule, int, Place>;
  static constexpr Place kEnd = 0;

  Place PlaceOf(Rule rule, int count, Place then);
  void Unfold(Place place, std::vector<Place>& next);
  State StateOf(std::vector<Place> places);
  State Intern(std::vector<Place> ways);
  State Transition(State from, uint8_t byte);
  State After(State state, std::string_view bytes);
  State After(TokenId token);
  void ForgetStates();

  std::shared_ptr<const Grammar> grammar_;
  const Tokenizer* tokenizer_;
  std::vector<Frame> frames_ = {{}};
  std::map<Frame, Place> places_;
  // For each state, its ways, sorted. Each expects a byte, or is kEnd.
  std::vector<std::vector<Place>> ways_;
  std::map<std::vector<Place>, State> states_;
  size_t stored_ways_ = 0;  // The total over all states.
  std::vector<std::array<State, 256>> transitions_;
  std::map<State, std::vector<bool>> allowed_;
  State state_ = kDead;
};

}  // namespace hearth
