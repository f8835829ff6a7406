// From what a generation produces to the events that report it.
#pragma once

#include <optional>

#include "engine/tasks/generate/answer_parser.h"
#include "engine/tasks/generate/generation.h"
#include "ipc/hearth.pb.h"

namespace hearth {

// How a chat's answer is told apart. Raw text has none.
struct ReplyForm {
  AnswerParser parser;
  std::string lead;  // The text of the answer's start, which was put in the prompt.
};

class Reply {
 public:
  // `tokenizer` may be null.
  Reply(const Tokenizer* tokenizer, std::optional<ReplyForm> form)
      : tokenizer_(tokenizer), form_(std::move(form)) {}

  // Nothing if there is nothing to tell.
  std::optional<ipc::Output> Add(GenerationOutput output, bool last);

  // All of it so far, without its reasoning.
  const ipc::ChatMessage& message() const { return message_; }

 private:
  void Describe(TokenId token, float logprob, ipc::Logprob& out) const;

  const Tokenizer* tokenizer_;
  std::optional<ReplyForm> form_;
  ipc::ChatMessage message_;
};

}  // namespace hearth
