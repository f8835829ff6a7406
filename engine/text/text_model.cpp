#include "engine/text/text_model.h"

#include <optional>
#include <utility>

#include "engine/text/chat_template.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

Result<const text_format::Text*> Verify(Bytes bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  if (reinterpret_cast<uintptr_t>(data) % alignof(uint64_t) != 0) {
    return Fail(ErrorCode::kBadFile, "the tokenizer's tables are not aligned to 8 bytes");
  }
  // The verifier asserts the upper bound, and reads the identifier before it checks the size.
  if (bytes.size() < 12 || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    return Fail(ErrorCode::kBadFile, "the tokenizer's tables are damaged");
  }
  flatbuffers::Verifier verifier(data, bytes.size(), /*_max_depth=*/8, /*_max_tables=*/kMaxTokens);
  if (!text_format::VerifyTextBuffer(verifier)) {
    return Fail(ErrorCode::kBadFile, "the tokenizer's tables are damaged");
  }
  const text_format::Text* text = text_format::GetText(data);
  if (text->version() >= kFirstTextFormatVersion && text->version() <= kTextFormatVersion)
    return text;
  return Fail(ErrorCode::kUnsupported, "the tokenizer has format {}, but this Hearth reads {}; {}",
              text->version(), kTextFormatVersion,
              text->version() > kTextFormatVersion ? "update Hearth" : "convert the model again");
}

std::optional<std::string_view> View(const flatbuffers::String* text) {
  return text != nullptr ? std::optional(text->string_view()) : std::nullopt;
}

}  // namespace

TextModel::TextModel() = default;
TextModel::~TextModel() = default;

Result<std::unique_ptr<const TextModel>> TextModel::Open(Bytes bytes, bool takes_parts) {
  HEARTH_ASSIGN(const text_format::Text* text, Verify(bytes));
  std::unique_ptr<TextModel> model(new TextModel);
  HEARTH_ASSIGN(model->tokenizer_, Tokenizer::Open(*text));
  HEARTH_ASSIGN(ChatTemplate chat,
                ChatTemplate::Create(View(text->chat_template()), View(text->tool_template()),
                                     text->template_variables()->string_view(), takes_parts));
  model->chat_ = std::make_unique<ChatTemplate>(std::move(chat));
  model->has_chat_template_ = text->chat_template() != nullptr;
  return model;
}

std::vector<std::string> TextModel::TemplateProblems() const { return chat_->Problems(); }

Result<std::vector<TokenId>> TextModel::EncodeText(std::string_view text,
                                                   bool starts_sequence) const {
  HEARTH_TRY(CheckTextSize(text.size(), "the text"));  // Before it is copied.
  HEARTH_ASSIGN(std::vector<TokenId> ids, tokenizer_->Encode(MarkedText(text)));
  if (starts_sequence) tokenizer_->AddSequenceTokens(ids);
  return ids;
}

// A template writes its own BOS, so the post-processor has no part in this.
Result<std::vector<TokenId>> TextModel::EncodeChat(std::span<const ChatMessage> messages,
                                                   const ChatOptions& options) const {
  HEARTH_ASSIGN(const MarkedText text, RenderChat(messages, options));
  return tokenizer_->Encode(text);
}

Result<MarkedText> TextModel::RenderChat(std::span<const ChatMessage> messages,
                                         const ChatOptions& options) const {
  return chat_->Render(messages, options);
}

}  // namespace hearth
