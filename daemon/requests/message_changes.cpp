#include "daemon/requests/message_changes.h"

#include <algorithm>
#include <map>

namespace hearth {
namespace {

void AppendParagraph(std::string& text, const std::string& more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

// Mistral's templates take only ids of nine letters or digits.
void ShortenCallIds(std::vector<ToolMessage>& messages) {
  std::map<std::string, std::string> ids;
  const auto shorten = [&](std::string& id) {
    id = ids.try_emplace(id, fmt::format("call{:05}", ids.size())).first->second;
  };
  for (ToolMessage& message : messages) {
    for (ToolCall& call : message.calls) shorten(call.id);
    if (message.role == "tool") shorten(message.call_id);
  }
}

void JoinSystemMessages(std::vector<ToolMessage>& messages) {
  ToolMessage system{"system"};
  for (const ToolMessage& message : messages) {
    if (message.role == "system") AppendParagraph(system.content, message.content);
  }
  if (std::erase_if(messages, [](const ToolMessage& message) { return message.role == "system"; }) >
      0)
    messages.insert(messages.begin(), std::move(system));
}

void JoinNeighbours(std::vector<ToolMessage>& messages) {
  std::vector<ToolMessage> joined;
  for (ToolMessage& message : messages) {
    if (joined.empty() || joined.back().role != message.role || message.role == "tool") {
      joined.push_back(std::move(message));
      continue;
    }
    AppendParagraph(joined.back().content, message.content);
    AppendParagraph(joined.back().reasoning, message.reasoning);
    std::ranges::move(message.calls, std::back_inserter(joined.back().calls));
  }
  messages = std::move(joined);
}

// For a template that takes one call a message, each is followed by its result.
void SplitCalls(std::vector<ToolMessage>& messages) {
  std::vector<ToolMessage> split;
  for (size_t at = 0; at < messages.size(); ++at) {
    const std::vector<ToolCall> calls = messages[at].calls;
    const auto results =
        std::span(messages).subspan(at + 1).first(std::min(calls.size(), messages.size() - at - 1));
    split.push_back(std::move(messages[at]));
    if (calls.size() < 2 ||
        !std::ranges::equal(calls, results, {}, &ToolCall::id, &ToolMessage::call_id))
      continue;
    split.back().calls.resize(1);
    for (size_t index = 0; index < calls.size(); ++index) {
      if (index > 0) split.push_back({"assistant", "", {calls[index]}});
      split.push_back(std::move(results[index]));
    }
    at += calls.size();
  }
  messages = std::move(split);
}

void MoveSystemPromptToUser(std::vector<ToolMessage>& messages) {
  if (messages.empty() || messages[0].role != "system") return;
  messages[0].role = "user";
  JoinNeighbours(messages);
}

void DropEmptyAnswers(std::vector<ToolMessage>& messages) {
  std::erase_if(messages, [](const ToolMessage& message) {
    return message.role == "assistant" && message.content.empty() && message.calls.empty();
  });
}

// Such as those of a call that was cut off.
void EmptyMalformedArguments(std::vector<ToolMessage>& messages) {
  for (ToolMessage& message : messages) {
    for (ToolCall& call : message.calls) {
      if (!ParseJson(call.arguments, "").value_or(Json()).is_object()) call.arguments = "{}";
    }
  }
}

void JoinUserToResult(std::vector<ToolMessage>& messages) {
  std::vector<ToolMessage> joined;
  for (ToolMessage& message : messages) {
    if (message.role == "user" && !joined.empty() && joined.back().role == "tool") {
      AppendParagraph(joined.back().content, message.content);
    } else {
      joined.push_back(std::move(message));
    }
  }
  messages = std::move(joined);
}

void JoinTextToReasoning(std::vector<ToolMessage>& messages) {
  for (ToolMessage& message : messages) {
    if (!message.calls.empty() && !message.reasoning.empty())
      AppendParagraph(message.reasoning, std::exchange(message.content, ""));
  }
}

void OpenWithUser(std::vector<ToolMessage>& messages) {
  const auto first = std::ranges::find_if(
      messages, [](const ToolMessage& message) { return message.role != "system"; });
  if (first != messages.end() && first->role == "assistant") messages.insert(first, {"user"});
}

}  // namespace

std::span<const MessageChange> MessageChanges() {
  static constexpr MessageChange kChanges[] = {
      JoinSystemMessages,    ShortenCallIds,      EmptyMalformedArguments,
      DropEmptyAnswers,      JoinNeighbours,      SplitCalls,
      JoinUserToResult,      JoinTextToReasoning, OpenWithUser,
      MoveSystemPromptToUser};
  return kChanges;
}

}  // namespace hearth
