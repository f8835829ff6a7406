// A deterministic automaton for the texts that meet several conditions at once.
//
// Its states are Brzozowski's derivatives: Boolean formulas over what each pattern still expects.
// So intersection, negation and lookahead all need no construction of their own.
#pragma once

#include <compare>
#include <set>
#include <string>
#include <vector>

#include "engine/tasks/generate/constraint/pattern.h"

namespace hearth {

// As in JSON Schema, the pattern may match anywhere in a text, unless it has anchors.
struct TextCondition {
  std::string pattern;
  bool matches = true;

  auto operator<=>(const TextCondition&) const = default;
};
using TextConditions = std::set<TextCondition>;

struct Automaton {
  static constexpr int kNever = INT_MAX;

  struct Edge {
    int characters;  // An index into `character_sets`.
    int to;
  };
  struct State {
    std::vector<Edge> edges;
    int distance = kNever;  // The fewest characters that lead to an accepted text.
  };

  static Result<Automaton> Of(const TextConditions& conditions, Effort& effort);

  bool Accepts(std::string_view text) const;

  std::vector<State> states;  // The first is the start.
  std::vector<CharSet> character_sets;
};

}  // namespace hearth
