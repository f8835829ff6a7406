// The pieces of JSON, as rules of a grammar. White space and numbers have a bounded length, so that
// a model cannot extend them for ever.
#pragma once

#include <optional>

#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

class JsonSyntax {
 public:
  struct Member {
    std::string quoted_key;
    Rule value;
    bool required;
  };

  static constexpr int kLongestFormatted = 512;

  explicit JsonSyntax(Grammar& grammar);

  Rule any() const { return any_; }
  Rule number() const { return number_; }

  // The bounds count characters.
  Rule String(int least, int most);
  // Returns nullopt for a format that is not implemented.
  std::optional<Rule> Formatted(std::string_view format);
  // The leading items match `first`, and any further items match `rest`.
  Rule Array(std::span<const Rule> first, Rule rest, int least, int most);
  // An object with only these keys, in this order.
  Rule Object(std::span<const Member> members);
  // An object with any keys.
  Rule Map(Rule value);

 private:
  Rule Character();
  Rule Enclosed(std::string_view brackets, Rule inside, bool may_be_empty);
  Rule Date();
  Rule Time();
  Rule Duration();
  Rule Host();

  Grammar& grammar_;
  Rule space_, comma_, colon_, character_, number_, any_;
};

}  // namespace hearth
