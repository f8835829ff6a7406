// Builds the grammars for structured output. docs/structured-output.md lists the supported schema
// keywords.
#pragma once

#include <memory>

#include "engine/base/result.h"
#include "engine/tasks/generate/constraint/effort.h"
#include "engine/tasks/generate/constraint/grammar.h"

namespace hearth {

// The size limit for a schema, a pattern, a list of tools, or all choices together.
inline constexpr size_t kMaxConstraintBytes = 256 << 10;

Status CheckConstraintSize(size_t bytes, std::string_view what);

// Every text that the returned rule matches is valid under the schema.
Result<Rule> AddSchema(Grammar& grammar, std::string_view schema_json, Effort& effort);

// Refuses a grammar that matches no text.
Result<std::shared_ptr<const Grammar>> Finished(Grammar grammar, Rule root);

Result<std::shared_ptr<const Grammar>> SchemaGrammar(std::string_view schema_json);
Result<std::shared_ptr<const Grammar>> ChoiceGrammar(std::vector<std::string> choices);
// The pattern must match the whole answer.
Result<std::shared_ptr<const Grammar>> PatternGrammar(const std::string& pattern);

}  // namespace hearth
