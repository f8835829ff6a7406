// A chat's tools, presented in the format that its model was trained on.
//
// That format is found by rendering a sample call through the model's template. If the template has
// no tools, or does not write a call as JSON, the tools are explained in the system prompt instead.
#pragma once

#include <memory>
#include <span>

#include "engine/tasks/generate/answer_parser.h"
#include "engine/tasks/generate/constraint/grammar.h"
#include "engine/text/text_model.h"

namespace hearth {

struct ToolMessage {
  std::string role;
  std::string content;
  std::vector<ToolCall> calls;
  std::string call_id;  // For the role "tool": the call that this message answers.
  std::string reasoning;
};

// Converts the messages, with the fields that transformers passes to a template.
std::vector<ChatMessage> ForTemplate(std::span<const ToolMessage> messages);

struct ForcedCall {
  std::vector<TokenId> lead;  // The tokens that open the call, to append to the prompt.
  std::string lead_text;
  std::shared_ptr<const Grammar> grammar;  // Matches the rest of the call.
};

class ToolSet {
 public:
  // `tools_json` is OpenAI's array of functions, or empty. `text` must outlive the result.
  static Result<ToolSet> Create(const TextModel& text, std::string_view tools_json);

  Result<MarkedText> RenderChat(std::span<const ToolMessage> messages,
                                const std::string& variables_json) const;

  const CallSyntax& syntax() const { return form_.syntax; }

  // Forces one call of the tool `name`, or of any tool if `name` is empty.
  Result<ForcedCall> Force(const std::string& name) const;

 private:
  // A call is written as `lead`, the tool's name, `middle`, the arguments and a closing brace.
  struct Form {
    std::string lead;
    std::string middle;
    CallSyntax syntax;
    bool in_template = false;
  };

  static std::optional<Form> FormOfTemplate(const TextModel& text);

  const TextModel* text_ = nullptr;
  std::string tools_json_;
  Form form_;
};

}  // namespace hearth
