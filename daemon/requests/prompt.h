// A request's input, after any earlier turns, as tokens that fit the context. Any thread but the
// loop's may call.
#pragma once

#include <string_view>
#include <vector>

#include "daemon/conversations/conversation_store.h"
#include "daemon/registry/model_cache.h"
#include "engine/base/token.h"
#include "engine/tasks/generate/tool_set.h"

namespace hearth {

struct Prompt {
  std::vector<TokenId> tokens;
  std::vector<stored::Turn> new_turns;  // The last has no answer yet.
  int dropped_turns = 0;                // By this request, as are the tokens.
  int dropped_tokens = 0;
  std::optional<ToolSet> tool_set;  // Of a chat that has tools, or calls in its history.
};

// It may still be too long for `context_length`, if the request lets no turn be dropped or if the
// last one is.
Result<Prompt> BuildPrompt(const ServedModel& model, const ipc::Generate& request, History history,
                           int context_length);

void AddAnswer(std::span<const TokenId> tokens, const ipc::ChatMessage& answer, stored::Turn& turn);

// What the next turn's prompt will start with, as far as that can be told without the request.
Result<std::vector<TokenId>> TokensInContext(const ServedModel& model, History history);

// What the model sees of it.
std::vector<ipc::ChatMessage> MessagesInContext(History history);

Result<std::vector<TokenId>> TokenizeText(const ServedModel& model, std::string_view text,
                                          bool starts_sequence);

}  // namespace hearth
