// Converts a generation's output into Output events.
#pragma once

#include <optional>

#include "engine/tasks/generate/generation.h"
#include "ipc/hearth.pb.h"

namespace hearth {

class Reply {
 public:
  // `tokenizer` may be null. With `streams_calls`, each part of a tool call is sent as it comes.
  Reply(const Tokenizer* tokenizer, bool streams_calls)
      : tokenizer_(tokenizer), streams_calls_(streams_calls) {}

  // Returns the next event's content, or nothing if there is nothing new to send.
  std::optional<ipc::Output> Add(GenerationOutput output);

  // The whole answer so far: its text, reasoning and tool calls.
  const ipc::ChatMessage& message() const { return message_; }

 private:
  void Describe(TokenId token, float logprob, ipc::Logprob& out) const;

  const Tokenizer* tokenizer_;
  bool streams_calls_;
  ipc::ToolCall open_call_;
  ipc::ChatMessage message_;
};

}  // namespace hearth
