#include "engine/tasks/generate/constraint/json_schema.h"

#include "engine/tasks/generate/constraint/read_schema.h"
#include "engine/tasks/generate/constraint/schema_rules.h"
#include "engine/text/unicode.h"

namespace hearth {

Status CheckConstraintSize(size_t bytes, std::string_view what) {
  if (bytes <= kMaxConstraintBytes) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} is longer than the limit of {} bytes", what,
              kMaxConstraintBytes);
}

Result<std::shared_ptr<const Grammar>> Finished(Grammar grammar, Rule root) {
  if (!grammar.Finish(root)) return Fail(ErrorCode::kInvalidArgument, "no value fits the schema");
  return std::make_shared<const Grammar>(std::move(grammar));
}

Result<Rule> AddSchema(Grammar& grammar, std::string_view schema_json, Effort& effort) {
  HEARTH_TRY(CheckConstraintSize(schema_json.size(), "the schema"));
  HEARTH_ASSIGN(const Json schema, ParseJson(schema_json, "the schema"));
  SchemaStore store(effort);
  HEARTH_ASSIGN(const Schema* root, ReadSchema(schema, store));
  return SchemaRules(grammar, store).Value(root);
}

Result<std::shared_ptr<const Grammar>> SchemaGrammar(std::string_view schema_json) {
  Grammar grammar;
  Effort effort;
  HEARTH_ASSIGN(const Rule value, AddSchema(grammar, schema_json, effort));
  return Finished(std::move(grammar), value);
}

Result<std::shared_ptr<const Grammar>> PatternGrammar(const std::string& pattern) {
  HEARTH_TRY(CheckConstraintSize(pattern.size(), "the pattern"));
  Effort effort;
  // Parsed alone first, so that a stray ) cannot close the group around it.
  HEARTH_TRY(ParsePattern(pattern, effort));
  HEARTH_ASSIGN(const Automaton automaton,
                Automaton::Of({{fmt::format("^({})$", pattern)}}, effort));
  HEARTH_REQUIRE(automaton.states[0].distance != Automaton::kNever, "no text fits the pattern");
  Grammar grammar;
  const Rule texts = TextRules(grammar).Texts(automaton);
  return Finished(std::move(grammar), texts);
}

Result<std::shared_ptr<const Grammar>> ChoiceGrammar(std::vector<std::string> choices) {
  size_t bytes = 0;
  for (const std::string& choice : choices) {
    if (choice.empty()) return Fail(ErrorCode::kInvalidArgument, "a choice is empty");
    HEARTH_TRY(CheckUtf8(choice, "a choice"));
    HEARTH_TRY(CheckConstraintSize(bytes += choice.size(), "the list of choices"));
  }
  Grammar grammar;
  const Rule one = grammar.OneOf(std::move(choices));
  return Finished(std::move(grammar), one);
}

}  // namespace hearth
