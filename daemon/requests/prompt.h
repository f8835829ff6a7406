// Builds a prompt: the tokens of a conversation's earlier turns and of the request's input, fitted
// to the context. Any thread except the event loop's may call these functions.
#pragma once

#include <string_view>
#include <vector>

#include "daemon/conversations/conversation_store.h"
#include "daemon/registry/model_cache.h"
#include "engine/base/token.h"
#include "engine/tasks/generate/chat/tool_prompt.h"
#include "engine/tasks/see/tiling.h"

namespace hearth {

struct EncodedPrompt : PicturePrompt {
  std::vector<Picture> pictures;
};

struct Prompt : EncodedPrompt {
  std::vector<stored::Turn> new_turns;  // The last turn has no answer yet.
  int dropped_turns = 0;  // This and dropped_tokens count only what this request dropped.
  int dropped_tokens = 0;
  std::optional<ChatSetting> chat;
};

// The prompt may still exceed `context_length`: if the request does not allow dropping turns, or if
// the last turn is too long by itself. `file` is the descriptor that came with the request, or -1.
Result<Prompt> BuildPrompt(const ServedModel& model, const ipc::Generate& request, int file,
                           History history, int context_length);

void AddAnswer(std::span<const TokenId> tokens, const ipc::ChatMessage& answer, stored::Turn& turn);

// Returns the cache keys that the next turn's prompt will start with, as far as they can be
// predicted without that turn's request.
Result<std::vector<TokenId>> TokensInContext(const ServedModel& model, History history);

// Returns the messages that the model still sees: the system prompt and the turns not dropped.
std::vector<ipc::ChatMessage> MessagesInContext(History history);

Result<std::vector<TokenId>> TokenizeText(const ServedModel& model, std::string_view text,
                                          bool starts_sequence);

}  // namespace hearth
