#include "engine/text/chat_template.h"

#include <algorithm>
#include <utility>

#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/from_json.h"
#include "engine/text/limits.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

using jinja::Entries;
using jinja::Value;

// Templates such as Phi's spell a special token as '<|' + role + '|>', so these roles count as the
// template's own text. Any other is marked: the role "end" must not give <|end|>.
constexpr std::string_view kStandardRoles[] = {"system", "developer", "user",   "assistant",
                                               "tool",   "function",  "ipython"};

// Each name is set, and looked up, in linear time. Real requests have a handful.
constexpr size_t kMaxNames = 256;

Result<jinja::Template> Parse(std::string_view source) {
  Result<jinja::Template> parsed = jinja::Template::Parse(source);
  if (parsed) return parsed;
  return Fail(ErrorCode::kUnsupported, "the model's chat template cannot be used: {}",
              parsed.error().message);
}

Status AddCallersJson(std::string_view json, std::string_view what, Entries& entries) {
  if (json.empty()) return {};
  Result<Entries> members = jinja::ParseJsonObject(json, /*marked=*/true);
  if (!members) return InContext(what, members.error());
  if (members->size() > kMaxNames) {
    return Fail(ErrorCode::kResourceExhausted, "{}: there are {}; the limit is {}", what,
                members->size(), kMaxNames);
  }
  for (auto& [key, value] : *members) Set(entries, std::move(key), std::move(value));
  return {};
}

// As transformers does, drops null fields, and gives reasoning the names that templates read.
void NormalizeFields(Entries& fields) {
  std::erase_if(fields, [](const auto& field) { return field.second.absent(); });
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = Find(fields, name);
    if (found == nullptr) continue;
    const Value reasoning = *found;
    Entries aliased = {{Value::String("thinking"), reasoning}};
    for (auto& [key, value] : fields) Set(aliased, std::move(key), std::move(value));
    Set(aliased, Value::String("reasoning_content"), reasoning);
    fields = std::move(aliased);
    return;
  }
}

Result<Value> ContentValue(std::string_view content, bool as_parts) {
  if (!as_parts) {
    HEARTH_TRY(CheckUtf8(content, "the content"));
    return Value::String(content, true);
  }
  jinja::Items parts;
  const auto add = [&](std::string_view type, Entries fields) {
    fields.emplace(fields.begin(), Value::String("type"), Value::String(type));
    parts.push_back(Value::Dict(std::move(fields)));
  };
  for (size_t start = 0, end = 0; end < content.size() || parts.empty(); start = end + 1) {
    end = std::min(content.size(), content.find(kPictureMark, start));
    const std::string_view text = content.substr(start, end - start);
    HEARTH_TRY(CheckUtf8(text, "the content"));
    HEARTH_TRY(jinja::CheckItemCount(parts.size()));
    if (!text.empty() || content.empty())
      add("text", {{Value::String("text"), Value::String(text, true)}});
    if (end < content.size()) add("image", {});
  }
  return Value::List(std::move(parts));
}

Result<Value> MessageValue(const ChatMessage& message, bool as_parts) {
  HEARTH_TRY(CheckUtf8(message.role, "the role"));
  HEARTH_ASSIGN(Value content, ContentValue(message.content, as_parts));
  const bool is_standard = std::ranges::count(kStandardRoles, message.role) != 0;
  Entries fields = {{Value::String("role"), Value::String(message.role, !is_standard)},
                    {Value::String("content"), std::move(content)}};
  HEARTH_TRY(AddCallersJson(message.fields_json, "the fields", fields));
  NormalizeFields(fields);
  return Value::Dict(std::move(fields));
}

Result<Value> MessagesValue(std::span<const ChatMessage> messages, bool as_parts) {
  if (messages.empty()) return Fail(ErrorCode::kInvalidArgument, "there are no messages");
  HEARTH_TRY(jinja::CheckItemCount(messages.size()));
  jinja::Items values;
  size_t bytes = 0;
  size_t weight = 0;
  for (const ChatMessage& message : messages) {
    bytes += message.role.size() + message.content.size() + message.fields_json.size();
    HEARTH_TRY(CheckTextSize(bytes, "the conversation"));
    Result<Value> value = MessageValue(message, as_parts);
    if (!value) return InContext(fmt::format("message {}", values.size() + 1), value.error());
    HEARTH_TRY(jinja::CheckWeight(weight += value->weight()));
    values.push_back(std::move(*value));
  }
  return Value::List(std::move(values));
}

}  // namespace

Result<ChatTemplate> ChatTemplate::Create(std::optional<std::string_view> source,
                                          std::optional<std::string_view> tool_source,
                                          std::string_view variables_json, bool takes_parts) {
  ChatTemplate chat;
  chat.takes_parts_ = takes_parts;
  if (source) chat.default_ = Parse(*source);
  if (tool_source) chat.for_tools_ = Parse(*tool_source);
  Result<Entries> variables = jinja::ParseJsonObject(variables_json, /*marked=*/false);
  if (!variables) return Fail(ErrorCode::kBadFile, "the chat template's variables are damaged");
  chat.variables_ = std::move(*variables);
  // transformers always defines these.
  for (const char* name : {"tools", "documents"}) {
    chat.variables_.emplace_back(Value::String(name), Value::Of(jinja::None{}));
  }
  return chat;
}

Result<MarkedText> ChatTemplate::Render(std::span<const ChatMessage> messages,
                                        const ChatOptions& options) const {
  Entries variables = variables_;
  HEARTH_TRY(AddCallersJson(options.variables_json, "the template variables", variables));
  const auto& chosen = for_tools_ && !Find(variables, "tools")->absent() ? for_tools_ : default_;
  if (!chosen) {
    return Fail(ErrorCode::kUnsupported,
                "the model has no chat template; it can only continue raw text");
  }
  if (!*chosen) return Failure(chosen->error());
  HEARTH_ASSIGN(Value conversation, MessagesValue(messages, takes_parts_));
  Set(variables, Value::String("messages"), std::move(conversation));
  Set(variables, Value::String("add_generation_prompt"), Value::Of(options.add_generation_prompt));
  Result<MarkedText> text = (*chosen)->Render(variables);
  if (!text) return InContext("the chat template", text.error());
  return text;
}

std::vector<std::string> ChatTemplate::Problems() const {
  std::vector<std::string> problems;
  for (const auto* parsed : {&default_, &for_tools_}) {
    if (!parsed->has_value()) continue;
    const Result<jinja::Template>& result = **parsed;
    if (!result) {
      problems.push_back(result.error().message);
      continue;
    }
    for (const std::string& name : result->missing()) {
      problems.push_back(fmt::format(
          "the chat template uses {}, which is not implemented; a chat that reaches it fails",
          name));
    }
  }
  return problems;
}

}  // namespace hearth
