// The grammar of a chat's answer: of its tool calls, and of its text if that has a schema.
#pragma once

#include <memory>

#include "engine/tasks/generate/chat/answer_form.h"
#include "engine/tasks/generate/chat/tool_set.h"

namespace hearth {

struct AnswerDemands {
  bool may_call = false;
  bool must_call = false;     // The answer is then one call, and any schema is for a later one.
  std::string required_tool;  // Empty for any.
  std::optional<std::string> schema_json;
};

struct AnswerRules {
  std::shared_ptr<const Grammar> grammar;  // Null if nothing is constrained.
  // Where it starts. The first two are unset if the text is free.
  std::optional<Rule> at_start, after_reasoning, after_trigger;
  ToolSignatures tools;
};

Result<AnswerRules> MakeAnswerRules(const AnswerForm& form, const ToolSet& tools,
                                    const AnswerDemands& demands);

}  // namespace hearth
