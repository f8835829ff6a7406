// Converts a generation's output into Output events.
#pragma once

#include <optional>

#include "engine/tasks/generate/answer_parser.h"
#include "engine/tasks/generate/generation.h"
#include "ipc/hearth.pb.h"

namespace hearth {

// How to split a chat's answer into text, reasoning and tool calls. Raw text has no ReplyForm.
struct ReplyForm {
  AnswerParser parser;
  std::string lead;  // The start of the answer, if it was forced by adding it to the prompt.
};

class Reply {
 public:
  // `tokenizer` may be null.
  Reply(const Tokenizer* tokenizer, std::optional<ReplyForm> form)
      : tokenizer_(tokenizer), form_(std::move(form)) {}

  // Returns the next event's content, or nothing if there is nothing new to send.
  std::optional<ipc::Output> Add(GenerationOutput output, bool last);

  // The whole answer so far: its text, reasoning and tool calls.
  const ipc::ChatMessage& message() const { return message_; }

 private:
  void Describe(TokenId token, float logprob, ipc::Logprob& out) const;

  const Tokenizer* tokenizer_;
  std::optional<ReplyForm> form_;
  ipc::ChatMessage message_;
};

}  // namespace hearth
