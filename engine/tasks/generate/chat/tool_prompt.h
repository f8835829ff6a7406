// Renders a chat with its tools, calls and results. Whatever of those the model's template does not
// write, Hearth writes into the messages' text.
#pragma once

#include <span>

#include "engine/tasks/generate/chat/learn_form.h"
#include "engine/tasks/generate/chat/tool_set.h"

namespace hearth {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // A JSON object.
};

struct ToolMessage {
  std::string role;
  std::string content;
  std::vector<ToolCall> calls;
  std::string call_id;  // For the role "tool": the call that this message answers.
  std::string reasoning;
};

struct ChatSetting {
  const TextModel* text;
  TemplateTraits traits;
  ToolSet tools;
  bool has_tools;  // Or calls in the history.
  std::string variables_json;
};

Result<MarkedText> RenderWithTools(const ChatSetting& setting,
                                   std::span<const ToolMessage> messages, bool opens_answer);

}  // namespace hearth
