#include "engine/tasks/generate/chat/tool_prompt.h"

#include "engine/tasks/generate/chat/template_probe.h"

namespace hearth {
namespace {

constexpr std::string_view kGuide = "You have access to the following functions:";
constexpr std::string_view kHowToCall =
    "To call a function, reply with its name and arguments in this format:";

ChatMessage WithFields(const ToolMessage& message, bool wants_text_arguments) {
  Json fields = Json::object();
  for (const auto& [id, name, arguments] : message.calls) {
    // Most templates expect an object. Arguments that are not valid JSON stay text.
    const Json given =
        wants_text_arguments ? Json(arguments) : ParseJson(arguments, "").value_or(Json(arguments));
    fields["tool_calls"].push_back(
        {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", given}}}});
  }
  if (!message.call_id.empty()) fields["tool_call_id"] = message.call_id;
  if (!message.reasoning.empty()) {
    fields["reasoning_content"] = message.reasoning;
    fields["reasoning"] = message.reasoning;
  }
  return {message.role, message.content, fields.empty() ? "" : Dump(fields)};
}

std::string OwnCall(std::string_view name, std::string_view arguments) {
  return fmt::format("{}{}{}{}{}{}", kOwnTrigger, kOwnLead, name, kOwnMiddle, arguments,
                     kOwnClosing);
}

Json ExampleOf(const Json& schema) {
  for (const char* keyword : {"examples", "enum"}) {
    if (const Json& values = Field(schema, keyword); values.is_array() && !values.empty())
      return values[0];
  }
  const Json& type = Field(schema, "type");
  if (type == "integer" || type == "number") return 1;
  if (type == "boolean") return true;
  if (type == "array") return Json::array();
  return type == "object" ? Json::object() : Json("example");
}

// A small model copies what it is shown, so the example is a call of a real tool.
std::string Instructions(const ChatSetting& setting) {
  const Json& tools = setting.tools.list();
  std::string guide;
  if (!setting.traits.lists_tools) {
    guide = kGuide;
    for (const Json& tool : tools) guide.append("\n").append(Dump(tool["function"]));
    guide += "\n\n";
  }
  const Json& first = tools[0]["function"];
  const Json& parameters = Field(first, "parameters");
  Json arguments = Json::object();
  for (const Json& key : Field(parameters, "required")) {
    if (key.is_string())
      arguments[key.get<std::string>()] =
          ExampleOf(Field(Field(parameters, "properties"), key.get<std::string>()));
  }
  return fmt::format("{}{}\n{}\nOnce you have a function's result, answer in plain words.", guide,
                     kHowToCall, OwnCall(first["name"].get<std::string>(), Dump(arguments)));
}

std::vector<ChatMessage> InPlainWords(std::span<const ToolMessage> messages) {
  std::vector<ChatMessage> plain;
  for (size_t index = 0; index < messages.size(); ++index) {
    const ToolMessage& message = messages[index];
    const bool is_result = message.role == "tool";
    const std::string role = is_result ? "user" : message.role;
    // Some templates insist that users and the assistant take turns.
    if (role != "user" || index == 0 || messages[index - 1].role != "tool")
      plain.push_back(WithFields({.role = role, .reasoning = message.reasoning}, false));
    std::string& content = plain.back().content;
    const auto add_line = [&](const std::string& line) {
      content.append(content.empty() ? "" : "\n").append(line);
    };
    add_line(is_result ? fmt::format("<tool_response>\n{}\n</tool_response>", message.content)
                       : message.content);
    for (const ToolCall& call : message.calls) add_line(OwnCall(call.name, call.arguments));
  }
  return plain;
}

Result<MarkedText> RenderWith(const ChatSetting& setting, const Json& tools,
                              std::span<const ToolMessage> messages, bool opens_answer) {
  const TemplateTraits& traits = setting.traits;
  ChatOptions options{opens_answer, setting.variables_json};
  if (traits.lists_tools && !tools.empty()) {
    Json variables = ParseJson(setting.variables_json, "").value_or(Json::object());
    variables["tools"] = tools;
    options.variables_json = Dump(variables);
  }
  if (!setting.has_tools || traits.writes_calls) {
    std::vector<ChatMessage> converted;
    converted.reserve(messages.size());
    for (const ToolMessage& message : messages)
      converted.push_back(WithFields(message, traits.wants_text_arguments));
    return setting.text->RenderChat(converted, options);
  }
  if (tools.empty() || traits.explains_own_calls)
    return setting.text->RenderChat(InPlainWords(messages), options);
  const auto render = [&](const std::string& role) {
    std::vector<ChatMessage> plain = InPlainWords(messages);
    if (!plain.empty() && plain[0].role == role) {
      plain[0].content += "\n\n" + Instructions(setting);
    } else {
      plain.insert(plain.begin(), {role, Instructions(setting)});
    }
    return setting.text->RenderChat(plain, options);
  };
  // Some templates refuse a system prompt, and some leave it out.
  auto text = render("system");
  return text && Has(text->text(), kHowToCall) ? text : render("user");
}

}  // namespace

Result<MarkedText> RenderWithTools(const ChatSetting& setting,
                                   std::span<const ToolMessage> messages, bool opens_answer) {
  Result<MarkedText> text = RenderWith(setting, setting.tools.list(), messages, opens_answer);
  if (text) return text;
  // Some templates need what a tool may leave out.
  Json tools = setting.tools.list();
  for (Json& tool : tools) {
    tool["function"].emplace("description", "");
    tool["function"].emplace("parameters",
                             Json{{"type", "object"}, {"properties", Json::object()}});
  }
  return tools == setting.tools.list() ? text : RenderWith(setting, tools, messages, opens_answer);
}

}  // namespace hearth
