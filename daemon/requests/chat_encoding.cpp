#include "daemon/requests/chat_encoding.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>

#include "daemon/requests/message_changes.h"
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
// calls are exempt, because many templates write the calls instead of the text. But a template that
// writes a message's first call must write its last.
std::optional<size_t> FirstLeftOut(const RenderMessages& render,
                                   std::span<const ToolMessage> messages) {
  std::vector<ToolMessage> probe;
  std::vector<bool> needed;
  for (const ToolMessage& message : messages) {
    const std::string marker = fmt::format("{}{}x", kMarker, probe.size());
    probe.push_back({message.role, message.content.empty() ? "" : marker, message.calls,
                     message.call_id, message.reasoning.empty() ? "" : "Reasoning"});
    needed.push_back(!message.content.empty() && message.calls.empty());
    if (message.calls.size() < 2) continue;
    for (const bool is_last : {false, true}) {
      ToolCall& call = is_last ? probe.back().calls.back() : probe.back().calls.front();
      call.arguments = fmt::format(R"({{"a": "{}{}x"}})", kMarker,
                                   (is_last ? 2 : 1) * messages.size() + probe.size() - 1);
    }
  }
  // For each message's text, then for each one's first call, and then for each one's last.
  std::vector<bool> found(3 * messages.size());
  // A template that rejects the markers must be reading the messages' text.
  const Result<MarkedText> rendered = render(probe);
  if (!rendered) return std::nullopt;
  const std::string& text = rendered->text();
  for (size_t at = 0; (at = text.find(kMarker, at)) != std::string::npos;) {
    at += kMarker.size();
    size_t index = SIZE_MAX;
    std::from_chars(text.data() + at, text.data() + text.size(), index);
    if (index < found.size()) found[index] = true;
  }
  for (size_t index = 0, count = messages.size(); index < count; ++index) {
    if ((needed[index] && !found[index]) || (found[count + index] && !found[2 * count + index]))
      return index;
  }
  return std::nullopt;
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

Result<MarkedText> RenderAll(const RenderMessages& render, std::span<const ToolMessage> messages) {
  HEARTH_REQUIRE(!messages.empty(), "the chat has no message");
  Result<MarkedText> rendered = render(messages);
  const std::optional<size_t> index = rendered ? FirstLeftOut(render, messages) : std::nullopt;
  if (!index) return rendered;
  if (const auto moved =
          *index > 0 ? std::nullopt : WithSystemPromptInLastQuestion(render, messages))
    return render(*moved);
  return Fail(ErrorCode::kInvalidArgument,
              "the model's chat template leaves out message {}, of the role '{}'; put its text "
              "into another message",
              *index + 1, messages[*index].role);
}

// Adds one change after another, until the template takes the messages and leaves none out. Then
// undoes each that was not needed. The error is about the messages as they were given.
Result<MarkedText> RenderWhole(const RenderMessages& render,
                               std::span<const ToolMessage> messages) {
  Result<MarkedText> as_given = messages.empty() ? render(messages) : RenderAll(render, messages);
  if (as_given || as_given.error().code == ErrorCode::kResourceExhausted) return as_given;
  const auto render_with = [&](std::span<const MessageChange> changes) {
    std::vector<ToolMessage> changed(messages.begin(), messages.end());
    for (const MessageChange change : changes) change(changed);
    return RenderAll(render, changed);
  };
  std::vector<MessageChange> made;
  for (const MessageChange change : MessageChanges()) {
    made.push_back(change);
    Result<MarkedText> best = render_with(made);
    if (!best) continue;
    for (auto index = std::ssize(made) - 2; index >= 0; --index) {
      std::vector<MessageChange> fewer = made;
      fewer.erase(fewer.begin() + index);
      if (Result<MarkedText> rendered = render_with(fewer)) {
        best = std::move(rendered);
        made = std::move(fewer);
      }
    }
    return best;
  }
  return as_given;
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

Result<std::vector<TokenId>> EncodeWholeChat(const ChatSetting& setting,
                                             std::vector<ToolMessage> messages,
                                             bool continues_last) {
  if (continues_last) {
    HEARTH_REQUIRE(messages.back().role == "assistant" && messages.back().calls.empty(),
                   "only an assistant's message without tool calls can be continued");
    messages.back().content += kMarker;
  }
  const RenderMessages render = [&](std::span<const ToolMessage> given) {
    return RenderWithTools(setting, given, /*opens_answer=*/!continues_last);
  };
  HEARTH_ASSIGN(MarkedText rendered, RenderWhole(render, messages));
  if (continues_last) {
    const size_t end = rendered.text().rfind(kMarker);
    HEARTH_REQUIRE(end != std::string::npos,
                   "the model's chat template cuts the last message short");
    rendered = rendered.Slice(0, end);
  }
  return setting.text->tokenizer().Encode(rendered);
}

}  // namespace hearth
