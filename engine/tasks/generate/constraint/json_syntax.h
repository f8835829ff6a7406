// The pieces of JSON, or of a notation like it, as rules of a grammar. White space and numbers have
// a bounded length, so that a model cannot extend them for ever.
#pragma once

#include <optional>

#include "engine/tasks/generate/constraint/notation.h"
#include "engine/tasks/generate/constraint/schema.h"
#include "engine/tasks/generate/constraint/text_rules.h"

namespace hearth {

class JsonSyntax {
 public:
  // A member of an object, or an item of an array.
  struct Element {
    Rule rule;
    bool required = false;
  };

  JsonSyntax(Grammar& grammar, Notation notation);

  const Notation& notation() const { return quotings_[0].notation; }
  Rule number() const { return number_; }
  Rule comma() const { return comma_; }

  // With quotes, in a notation that has escapes.
  Rule EscapedString(const CountRange& length);
  Rule EscapedString(const Automaton& automaton, int most);
  Rule RawText(const Automaton& automaton, int most, std::string_view quote);

  // Each way to write the value. There may be none.
  std::vector<std::string> Spellings(const Json& value) const;

  Rule Member(Rule key, Rule value) { return grammar_.Sequence({key, colon_, value}); }

  // One or more of `elements` in their order, and then any number of `others`, as `count` allows.
  Rule InOrder(std::span<const Element> elements, std::optional<Rule> others, CountRange count,
               Rule separator);
  // One or more of a few `elements`, in any order, and each at most once.
  Rule InAnyOrder(std::span<const Element> elements, CountRange count, Rule separator);
  // One or more of `elements`: the required ones in their order, and the others anywhere.
  Rule RequiredInOrder(std::span<const Element> elements, Rule separator);
  // One or more items. The leading ones match `first`, and any further ones match `rest`.
  Rule Items(std::span<const Rule> first, Rule rest, CountRange count);

  Rule Enclosed(std::string_view brackets, Rule inside, bool may_be_empty);

 private:
  // Python has two kinds of quote.
  struct Quoting {
    Notation notation;
    Rule any_character = 0;
    std::map<CharSet, Rule> characters;
  };

  Rule EscapedCharacter(Quoting& quoting, const CharSet& set);
  Rule AnyCharacter(char quote);
  Rule Quoted(std::string_view quote, Rule text);

  Grammar& grammar_;
  std::vector<Quoting> quotings_;
  TextRules text_;
  Rule space_, comma_, colon_, number_;
};

}  // namespace hearth
