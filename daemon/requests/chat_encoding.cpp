#include "daemon/requests/chat_encoding.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>

#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

using RenderMessages = std::function<Result<MarkedText>(std::span<const ToolMessage>)>;

constexpr std::string_view kCanonicalRoles[] = {"system", "user", "assistant", "tool"};

// A marker is this, a message's index and an "x". Filters such as `upper` and `tojson` leave the
// digits as they are.
constexpr std::string_view kMarker = "8405172936";

std::string ReplaceAll(const std::string& text, std::string_view from, std::string_view to) {
  std::string replaced;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size())
    replaced.append(text, done, at - done).append(to);
  return replaced.append(text, done);
}

// Returns the index of the first message that the template leaves out. A template may trim, escape
// or split text, so each message's text is replaced by a marker to search for. Messages with tool
// calls are exempt, because many templates write the calls instead of the text.
std::optional<size_t> FirstLeftOut(const RenderMessages& render,
                                   std::span<const ToolMessage> messages) {
  std::vector<ToolMessage> probe;
  std::vector<bool> missing;
  for (const ToolMessage& message : messages) {
    const std::string marker = fmt::format("{}{}x", kMarker, probe.size());
    probe.push_back({message.role, message.content.empty() ? "" : marker, message.calls,
                     message.call_id, message.reasoning.empty() ? "" : "Reasoning"});
    missing.push_back(!message.content.empty() && message.calls.empty());
  }
  // A template that rejects the markers must be reading the messages' text.
  const Result<MarkedText> rendered = render(probe);
  if (!rendered) return std::nullopt;
  const std::string& text = rendered->text();
  for (size_t at = 0; (at = text.find(kMarker, at)) != std::string::npos;) {
    at += kMarker.size();
    size_t index = SIZE_MAX;
    std::from_chars(text.data() + at, text.data() + text.size(), index);
    if (index < missing.size()) missing[index] = false;
  }
  const auto first = std::ranges::find(missing, true);
  if (first == missing.end()) return std::nullopt;
  return first - missing.begin();
}

// Mistral's templates write the system prompt into the last question, but only while that is the
// last message. Once calls and their results follow it, this does it for them.
std::optional<std::vector<ToolMessage>> WithSystemPromptInLastQuestion(
    const RenderMessages& render, std::span<const ToolMessage> messages) {
  const auto last =
      std::ranges::find(messages.rbegin(), messages.rend(), "user", &ToolMessage::role);
  const size_t count = messages.rend() - last;
  if (messages[0].role != "system" || count == 0 || FirstLeftOut(render, messages.first(count)))
    return std::nullopt;
  std::vector<ToolMessage> moved(messages.begin() + 1, messages.end());
  moved[count - 2].content.insert(0, messages[0].content + "\n\n");
  if (FirstLeftOut(render, moved)) return std::nullopt;
  return moved;
}

}  // namespace

// Many templates print any role that they are given, in a form that the model has never seen. A
// template knows a role only if it renders that role differently from a made-up one.
Status CheckRole(const TextModel& text, const std::string& role,
                 const std::string& variables_json) {
  if (std::ranges::count(kCanonicalRoles, role) > 0) return {};
  const auto render = [&](const std::string& last_role) {
    const ChatMessage messages[] = {{"user", "1"}, {"assistant", "2"}, {last_role, "3"}};
    return text.RenderChat(messages, {.variables_json = variables_json})
        .map([](const MarkedText& written) { return Lowered(written.text()); });
  };
  constexpr std::string_view kMadeUp = "qzxjvk";
  const Result<std::string> own = render(role), other = render(std::string(kMadeUp));
  if (own && (!other || ReplaceAll(*other, kMadeUp, role) != *own)) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "the role '{}' is unknown to the model's chat template; use system, developer, user, "
              "assistant or tool",
              role);
}

Result<std::vector<TokenId>> EncodeWholeChat(const TextModel& text,
                                             const std::optional<ToolSet>& tool_set,
                                             std::span<const ToolMessage> messages,
                                             const std::string& variables_json) {
  const RenderMessages render = [&](std::span<const ToolMessage> given) {
    return tool_set ? tool_set->RenderChat(given, variables_json)
                    : text.RenderChat(ForTemplate(given), {.variables_json = variables_json});
  };
  HEARTH_ASSIGN(MarkedText rendered, render(messages));
  if (const std::optional<size_t> index = FirstLeftOut(render, messages)) {
    const auto moved = *index > 0 ? std::nullopt : WithSystemPromptInLastQuestion(render, messages);
    if (!moved) {
      return Fail(ErrorCode::kInvalidArgument,
                  "the model's chat template leaves out message {}, of the role '{}'; put its text "
                  "into another message",
                  *index + 1, messages[*index].role);
    }
    HEARTH_ASSIGN(rendered, render(*moved));
  }
  return text.tokenizer().Encode(rendered);
}

}  // namespace hearth
