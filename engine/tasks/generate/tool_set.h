// A chat's tools, in the form that its model knows.
//
// That form is found by rendering a sample call through the model's template. Where the template
// has no tools, or does not write a call as JSON, they are explained in the system prompt instead.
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
  std::string call_id;  // That a message of the role "tool" answers.
  std::string reasoning;
};

// With the fields that transformers gives a template.
std::vector<ChatMessage> ForTemplate(std::span<const ToolMessage> messages);

struct ForcedCall {
  std::vector<TokenId> lead;  // To follow the prompt.
  std::string lead_text;
  std::shared_ptr<const Grammar> grammar;  // Of the rest.
};

class ToolSet {
 public:
  // `tools_json` is OpenAI's array of functions, or empty. `text` must outlive the result.
  static Result<ToolSet> Create(const TextModel& text, std::string_view tools_json);

  Result<MarkedText> RenderChat(std::span<const ToolMessage> messages,
                                const std::string& variables_json) const;

  const CallSyntax& syntax() const { return form_.syntax; }

  // One call, of the tool with that name, or of any if it is empty.
  Result<ForcedCall> Force(const std::string& name) const;

 private:
  // A call is the lead, a name, the middle, the arguments and a brace.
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
