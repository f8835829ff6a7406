#include "engine/tasks/generate/tool_set.h"

#include "engine/base/json.h"
#include "engine/tasks/generate/constraint/json_schema.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

constexpr size_t kMaxNameBytes = 64;

// The format of Hermes models, which many other models have seen in training.
constexpr std::string_view kOwnLead = "<tool_call>\n{\"name\": \"";
constexpr std::string_view kOwnMiddle = "\", \"arguments\": ";
constexpr std::string_view kOwnEnd = "}\n</tool_call>";
constexpr std::string_view kGuide = "You can call these functions:";

bool IsToolName(const Json& name) {
  if (!name.is_string()) return false;
  const auto& text = name.get_ref<const std::string&>();
  return !text.empty() && text.size() <= kMaxNameBytes && std::ranges::all_of(text, [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '-' || c == '.';
  });
}

// Removes special tokens, as the text of an answer does.
std::string Visible(const TextModel& text, std::string_view written) {
  const Tokenizer& tokenizer = text.tokenizer();
  return tokenizer.Decode(tokenizer.Encode(MarkedText(written)).value_or(std::vector<TokenId>()));
}

std::string Trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \n") + 1);
  return text.erase(0, text.find_first_not_of(" \n"));
}

ChatMessage WithFields(const ToolMessage& message) {
  Json fields = Json::object();
  for (const auto& [id, name, arguments] : message.calls) {
    // Templates expect an object. Arguments that are not valid JSON stay text.
    const Json function = {{"name", name},
                           {"arguments", ParseJson(arguments, "").value_or(Json(arguments))}};
    fields["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
  }
  if (!message.call_id.empty()) fields["tool_call_id"] = message.call_id;
  if (!message.reasoning.empty()) fields["reasoning_content"] = message.reasoning;
  return {message.role, message.content, fields.empty() ? "" : Dump(fields)};
}

// `guide_role` is that of the first message, which explains the tools.
std::vector<ChatMessage> InPlainWords(std::span<const ToolMessage> messages, const Json& tools,
                                      const std::string& guide_role) {
  std::vector<ChatMessage> plain;
  for (size_t index = 0; index < messages.size(); ++index) {
    const ToolMessage& message = messages[index];
    const bool is_result = message.role == "tool";
    const std::string role = is_result ? "user" : message.role;
    // Some templates insist that users and the assistant take turns.
    if (role != "user" || index == 0 || messages[index - 1].role != "tool")
      plain.push_back(WithFields({.role = role, .reasoning = message.reasoning}));
    std::string& content = plain.back().content;
    const auto add_line = [&](const std::string& line) {
      content.append(content.empty() ? "" : "\n").append(line);
    };
    add_line(is_result ? fmt::format("<tool_response>\n{}\n</tool_response>", message.content)
                       : message.content);
    for (const ToolCall& call : message.calls) {
      add_line(fmt::format("{}{}{}{}{}", kOwnLead, call.name, kOwnMiddle, call.arguments, kOwnEnd));
    }
  }
  if (tools.empty()) return plain;
  std::string guide(kGuide);
  for (const Json& tool : tools) guide.append("\n").append(Dump(tool["function"]));
  guide += fmt::format("\nTo call one, write:\n{}NAME{}{{...}}{}", kOwnLead, kOwnMiddle, kOwnEnd);
  if (!plain.empty() && plain[0].role == guide_role) {
    plain[0].content += "\n\n" + guide;
  } else {
    plain.insert(plain.begin(), {guide_role, guide});
  }
  return plain;
}

}  // namespace

std::vector<ChatMessage> ForTemplate(std::span<const ToolMessage> messages) {
  std::vector<ChatMessage> converted;
  converted.reserve(messages.size());
  for (const ToolMessage& message : messages) converted.push_back(WithFields(message));
  return converted;
}

std::optional<ToolSet::Form> ToolSet::FormOfTemplate(const TextModel& text) {
  constexpr std::string_view kName = "sample_function", kDescription = "sample_description";
  const ChatOptions options{
      false, fmt::format(R"({{"tools": [{{"type": "function", "function": {{"name": "{}",
        "description": "{}", "parameters": {{"type": "object", "required": ["sample_key"],
        "properties": {{"sample_key": {{"type": "integer", "description": "A key"}}}}}}}}}}]}})",
                         kName, kDescription)};
  const auto render = [&](const ToolMessage& answer) {
    const ChatMessage messages[] = {{"user", "A question"}, WithFields(answer)};
    return text.RenderChat(messages, options).value_or(MarkedText()).text();
  };
  const std::string said = render({"assistant", "An answer"});
  const std::string called =
      render({"assistant", "", {{"sample123", std::string(kName), R"({"sample_key": 1})"}}});
  const size_t start = std::ranges::mismatch(called, said).in1 - called.begin();
  const size_t name = called.find(kName, start), brace = called.rfind('{', name);
  const size_t arguments = called.find('{', name);
  if (called.find(kDescription) == std::string::npos || arguments == std::string::npos ||
      brace == std::string::npos || brace < start) {
    return std::nullopt;
  }
  const size_t name_end = name + kName.size();
  const std::optional<size_t> length = ObjectLength(std::string_view(called).substr(brace));
  const std::optional<ToolCall> call =
      ParseToolCall(called.substr(brace, arguments - brace) + "{}}");
  if (!length || !call || call->name != kName) return std::nullopt;
  return Form{called.substr(start, name - start),
              called.substr(name_end, arguments - name_end),
              {Trimmed(Visible(text, called.substr(start, brace - start))),
               Trimmed(Visible(text, called.substr(brace + *length)))},
              /*in_template=*/true};
}

Result<ToolSet> ToolSet::Create(const TextModel& text, std::string_view tools_json) {
  HEARTH_TRY(CheckConstraintSize(tools_json.size(), "the list of tools"));
  HEARTH_ASSIGN(const Json tools,
                ParseJson(tools_json.empty() ? "[]" : tools_json, "the list of tools"));
  if (!tools.is_array()) return Fail(ErrorCode::kInvalidArgument, "the tools are not an array");
  ToolSet tool_set;
  tool_set.text_ = &text;
  tool_set.tools_json_ = Dump(tools);
  tool_set.form_ = FormOfTemplate(text).value_or(
      Form{std::string(kOwnLead), std::string(kOwnMiddle), {"<tool_call>", "</tool_call>"}});
  std::set<std::string>& names = tool_set.form_.syntax.names;
  for (const Json& tool : tools) {
    const Json& name = Field(Field(tool, "function"), "name");
    if (IsToolName(name) && names.insert(name.get<std::string>()).second) continue;
    return Fail(ErrorCode::kInvalidArgument,
                "tool {} needs a function with a name of its own: up to {} letters, digits and _-.",
                names.size() + 1, kMaxNameBytes);
  }
  return tool_set;
}

Result<MarkedText> ToolSet::RenderChat(std::span<const ToolMessage> messages,
                                       const std::string& variables_json) const {
  const Json tools = Json::parse(tools_json_);
  if (!form_.in_template) {
    const auto render = [&](const std::string& guide_role) {
      return text_->RenderChat(InPlainWords(messages, tools, guide_role),
                               {.variables_json = variables_json});
    };
    // Some templates refuse a system prompt, and some leave it out.
    auto text = render("system");
    const bool explains = text && (tools.empty() || text->text().find(kGuide) != std::string::npos);
    return explains ? text : render("user");
  }
  HEARTH_ASSIGN(Json variables, ParseJson(variables_json.empty() ? "{}" : variables_json,
                                          "the template variables"));
  if (variables.is_object() && !tools.empty()) variables["tools"] = tools;
  return text_->RenderChat(ForTemplate(messages), {.variables_json = Dump(variables)});
}

Result<ForcedCall> ToolSet::Force(const std::string& name) const {
  Grammar grammar;
  std::vector<Rule> calls;
  for (const Json& tool : Json::parse(tools_json_)) {
    const std::string own = tool["function"]["name"];
    if (!name.empty() && own != name) continue;
    Json schema = Field(tool["function"], "parameters");
    if (schema.empty()) schema = {{"properties", Json::object()}};
    const Result<Rule> arguments = AddSchema(grammar, schema);
    if (!arguments) return InContext("tool " + own, arguments.error());
    if (Field(schema, "type") != "object" && !schema.contains("properties") &&
        !schema.contains("$ref")) {
      return Fail(ErrorCode::kInvalidArgument, "the parameters of tool {} are not an object", own);
    }
    calls.push_back(
        grammar.Sequence({grammar.Literal(own + form_.middle), *arguments, grammar.Literal("}")}));
  }
  if (calls.empty()) {
    return Fail(ErrorCode::kInvalidArgument, "a call is required, but there is no tool {:.64}",
                name);
  }
  const Rule root = grammar.Choice(std::move(calls));
  ForcedCall forced{.lead_text = Visible(*text_, form_.lead)};
  HEARTH_ASSIGN(forced.lead, text_->tokenizer().Encode(MarkedText(form_.lead)));
  HEARTH_ASSIGN(forced.grammar, Finished(std::move(grammar), root));
  return forced;
}

}  // namespace hearth
