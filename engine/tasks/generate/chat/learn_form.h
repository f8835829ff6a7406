// Learns how a model writes its answers, by rendering made-up ones with its chat template. No
// model's format is known by name.
#pragma once

#include <span>

#include "engine/tasks/generate/chat/answer_form.h"
#include "engine/text/text_model.h"

namespace hearth {

// How a template that writes no calls has them written: as Hermes models do, which many others have
// seen in training.
inline constexpr std::string_view kOwnTrigger = "<tool_call>";
inline constexpr std::string_view kOwnLead = "\n{\"name\": \"";
inline constexpr std::string_view kOwnMiddle = "\", \"arguments\": ";
inline constexpr std::string_view kOwnClosing = "}\n</tool_call>";

struct TemplateTraits {
  AnswerForm form;
  bool lists_tools = false;
  bool writes_calls = false;        // Otherwise the form's calls are Hearth's own.
  bool explains_own_calls = false;  // Its prompt asks for those.
  bool wants_text_arguments = false;
};

// `variables_json` are the request's. Calls are learned only `with_tools`.
Result<TemplateTraits> LearnTemplate(const TextModel& text, const std::string& variables_json,
                                     std::span<const TokenId> end_tokens, bool with_tools);

}  // namespace hearth
