// A model's tokenizer and chat template, read in place from its package.
//
//   HEARTH_ASSIGN(const auto text, TextModel::Open(package.text()));
//   HEARTH_ASSIGN(const auto prompt, text->EncodeChat({{{"user", "Hello"}}}, {}));
//
// A TextModel is immutable, and any thread may use it. The bytes must outlive it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/text/marked_text.h"

namespace hearth {

class ChatTemplate;
class Tokenizer;

// In a message's content, for a template that takes parts: the place of a picture. No UTF-8 text
// has this byte.
inline constexpr char kPictureMark = '\xFF';

struct ChatMessage {
  std::string role;
  std::string content;
  std::string fields_json;  // An object of more fields, such as tool_calls. May replace content.
};

struct ChatOptions {
  bool add_generation_prompt = true;
  std::string variables_json;  // An object of more template variables, such as tools.
};

class TextModel {
 public:
  // `bytes` come from CompileText, and are verified here. They must be aligned to 8 bytes. With
  // `takes_parts`, the chat template gets each content as a list of texts and pictures.
  static Result<std::unique_ptr<const TextModel>> Open(Bytes bytes, bool takes_parts = false);
  ~TextModel();

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  bool has_chat_template() const { return has_chat_template_; }

  // Why chats would fail, as far as can be told without rendering one.
  std::vector<std::string> TemplateProblems() const;

  // Encodes raw text, in which special tokens match. With `starts_sequence`, adds the tokens that
  // the tokenizer puts around a sequence, but never a second BOS.
  Result<std::vector<TokenId>> EncodeText(std::string_view text, bool starts_sequence) const;

  // Renders the chat template. Special tokens match only outside text that the caller wrote.
  Result<std::vector<TokenId>> EncodeChat(std::span<const ChatMessage> messages,
                                          const ChatOptions& options) const;

  // The text that EncodeChat encodes.
  Result<MarkedText> RenderChat(std::span<const ChatMessage> messages,
                                const ChatOptions& options) const;

 private:
  TextModel();

  std::unique_ptr<const Tokenizer> tokenizer_;
  std::unique_ptr<const ChatTemplate> chat_;
  bool has_chat_template_ = false;
};

}  // namespace hearth
