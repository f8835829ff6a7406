// Turns sets of characters, and automata over them, into rules over the bytes of UTF-8.
#pragma once

#include <map>

#include "engine/base/function_ref.h"
#include "engine/tasks/generate/constraint/automaton.h"
#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

class TextRules {
 public:
  explicit TextRules(Grammar& grammar) : grammar_(grammar) {}

  // One character of the set.
  Rule Character(const CharSet& set);

  // The automaton's texts of at most `most` characters. `spell` gives the rule for a character.
  Rule Texts(const Automaton& automaton, int most, FunctionRef<Rule(const CharSet&)> spell);
  // Likewise, in plain UTF-8.
  Rule Texts(const Automaton& automaton, int most = Grammar::kUnbounded);

 private:
  Rule Encoded(const CharSet& set, int later_bytes, uint8_t marker);

  Grammar& grammar_;
  std::map<std::tuple<CharSet, int, uint8_t>, Rule> encoded_;
};

}  // namespace hearth
