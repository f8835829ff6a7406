// Turns a schema into the rules of a grammar. Every text that they match is valid under the schema.
#pragma once

#include "engine/tasks/generate/constraint/cases.h"
#include "engine/tasks/generate/constraint/json_syntax.h"

namespace hearth {

class SchemaRules {
 public:
  SchemaRules(Grammar& grammar, SchemaStore& store) : SchemaRules(grammar, store, {}, {}, false) {}
  // For the arguments of tool calls, whose keys a model may write in an order of its own.
  SchemaRules(Grammar& grammar, SchemaStore& store, Notation notation, ArgumentFrames frames,
              bool takes_any_order = true);

  // Both take null for a schema that allows anything.
  Result<Rule> Value(const Schema* schema) { return Complete(Later({schema}, Use::kValue)); }
  // The schema's objects, written in the frames if there are any.
  Result<Rule> Arguments(const Schema* schema) {
    return Complete(Later({schema}, Use::kArguments));
  }

 private:
  // Where a value stands, which decides its types and how it is written.
  enum class Use : uint8_t { kValue, kArguments, kRawText, kBareKey };

  Rule Later(Schemas schemas, Use use);
  Result<Rule> Complete(Rule root);
  Status CheckSize() const;
  Result<Rule> RuleOf(const Case& found, Use use);
  Rule OneOf(std::span<const Json* const> values, Use use);
  Result<Rule> Number(const Case& found);
  Result<Rule> String(const Schemas& facets, Use use);
  Result<Rule> Array(const Schemas& facets);
  Result<std::optional<Rule>> UniqueItems(const Schemas& facets, CountRange count);
  Result<Rule> Object(const Schemas& facets, bool in_frames);
  Rule InSomeOrder(std::span<const JsonSyntax::Element> members, std::optional<Rule> others,
                   CountRange count, Rule separator);
  Rule OtherMembers(const Schemas& facets, const std::vector<std::string>& named, bool in_frames);
  Rule Member(Rule key, const Schemas& value, bool in_frames);

  Grammar& grammar_;
  SchemaStore& store_;
  CaseFinder cases_;
  JsonSyntax syntax_;
  const ArgumentFrames frames_;
  Schemas frame_limits_;  // For each frame, what a value must fit to stand in it.
  const bool takes_any_order_;
  std::map<std::pair<Schemas, Use>, Rule> rules_;
  std::vector<decltype(rules_)::const_iterator> unbuilt_;
  std::map<std::pair<Case, Use>, Rule> case_rules_;
  std::map<NumberSet, Rule> numbers_;
  std::map<std::tuple<const Automaton*, int, bool>, Rule> texts_;
};

}  // namespace hearth
