// A model's tokenizer and chat template, read in place from its package.
//
//   HEARTH_ASSIGN(const auto text, TextModel::Open(package.text()));
//   HEARTH_ASSIGN(const auto prompt, text->EncodeChat({{{"user", "Hello"}}}, {}));
//
// It never changes, and any thread may use it. The bytes must outlive it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/token.h"

namespace hearth {

class Tokenizer;

struct ChatMessage {
  std::string role;
  std::string content;
};

struct ChatOptions {
  bool add_generation_prompt = true;
  std::string variables_json;  // An object of more template variables, such as enable_thinking.
};

class TextModel {
 public:
  // `bytes` come from CompileText, and are verified here.
  static Result<std::unique_ptr<const TextModel>> Open(Bytes bytes);

  const Tokenizer& tokenizer() const;
  bool has_chat_template() const;

  // Raw text, in which special tokens match. With `starts_sequence`, adds what the tokenizer puts
  // around a sequence, but no second BOS.
  Result<std::vector<TokenId>> EncodeText(std::string_view text, bool starts_sequence) const;

  // Renders the chat template. Special tokens match only outside text that came from messages.
  Result<std::vector<TokenId>> EncodeChat(std::span<const ChatMessage> messages,
                                          const ChatOptions& options) const;
};

}  // namespace hearth
