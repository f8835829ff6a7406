#include "engine/tasks/generate/chat/template_probe.h"

#include "engine/text/token_codes.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// No template's answer is nearly as long. It bounds the work on one that loops.
constexpr size_t kMaxAnswerBytes = 8192;

}  // namespace

std::string_view Before(std::string_view text, std::string_view word) {
  return Has(text, word) ? text.substr(0, text.find(word)) : "";
}

std::string_view After(std::string_view text, std::string_view word) {
  return Has(text, word) ? text.substr(text.find(word) + word.size()) : "";
}

TemplateProbe::TemplateProbe(const TextModel& text, Json variables,
                             std::span<const TokenId> end_tokens)
    : text_(text), variables_(std::move(variables)) {
  for (const TokenId id : end_tokens) {
    std::string end = WithTokenCodes(tokenizer(), {&id, 1});
    if (!end.empty()) ends_.push_back(std::move(end));
  }
}

std::string TemplateProbe::Render(std::span<const ChatMessage> later, bool opens_answer) const {
  std::vector<ChatMessage> messages = {{"user", std::string(probe::kQuestion)}};
  messages.insert(messages.end(), later.begin(), later.end());
  return text_.RenderChat(messages, {opens_answer, Dump(variables_)}).value_or(MarkedText()).text();
}

std::string TemplateProbe::Written(std::string_view text) const {
  // Some tokenizers put a space before a text's first word, so that word is one of no interest.
  const auto ids = tokenizer().Encode(
      MarkedText(fmt::format("{}{}", probe::kQuestion, text.substr(0, kMaxAnswerBytes))));
  return ids ? std::string(After(WithTokenCodes(tokenizer(), *ids), probe::kQuestion)) : "";
}

size_t TemplateProbe::FindEnd(std::string_view written) const {
  size_t first = std::string_view::npos;
  for (const std::string& end : ends_) first = std::min(first, written.find(end));
  return first;
}

bool TemplateProbe::PromptMentions(std::string_view text) const {
  return Has(Render({}, true), text);
}

bool TemplateProbe::AddTools() {
  const Json without = variables_;
  Json properties, tools;
  for (const std::string_view key : probe::kKeys)
    properties[std::string(key)] = {{"type", "string"}, {"description", "A key"}};
  for (const std::string_view name : probe::kNames) {
    const Json parameters = {
        {"type", "object"}, {"properties", properties}, {"required", Json::array()}};
    tools.push_back(
        {{"type", "function"},
         {"function",
          {{"name", name}, {"description", probe::kDescription}, {"parameters", parameters}}}});
  }
  variables_["tools"] = std::move(tools);
  if (PromptMentions(probe::kNames[0])) return true;
  variables_ = without;
  return false;
}

bool TemplateProbe::FindCalls() {
  for (const bool as_text : {false, true}) {
    wants_text_arguments_ = as_text;
    const std::string answer = Calls({Json{{probe::kKeys[0], probe::kValue}}});
    if (Has(After(After(answer, probe::kNames[0]), probe::kKeys[0]), probe::kValue)) return true;
  }
  return wants_text_arguments_ = false;
}

std::string TemplateProbe::Prompt() const {
  return Written(After(Render({}, true), probe::kQuestion));
}

std::string TemplateProbe::Answer(const Json& fields, bool is_past) const {
  const ChatMessage later[] = {{"assistant", "", Dump(fields)}, {"user", "Thanks"}};
  const std::string chat = Render(std::span(later).first(is_past ? 2 : 1), false);
  return Written(After(chat, probe::kQuestion));
}

std::string TemplateProbe::Calls(const std::vector<Json>& arguments, Json fields) const {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Json given = wants_text_arguments_ ? Json(Dump(arguments[index])) : arguments[index];
    fields["tool_calls"].push_back(
        {{"id", probe::kIds[index]},
         {"type", "function"},
         {"function", {{"name", probe::kNames[index]}, {"arguments", given}}}});
  }
  return Answer(fields);
}

}  // namespace hearth
