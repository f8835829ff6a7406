// Turns texts, or pairs of them, into an encoder's ids: with a prompt, and within its length.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/model/model.h"
#include "engine/text/tokenizer.h"

namespace hearth {

struct EncodedText {
  std::vector<TokenId> tokens;
  std::vector<uint8_t> type_ids;  // For a pair: one for each token.
  int dropped_tokens = 0;
};

class TextEncoder {
 public:
  // `prompt_name` is as Embed.prompt_name in the protocol; empty takes the model's default. The
  // model embeds or reranks, and must outlive the result.
  static Result<TextEncoder> Create(const Model& model, std::string_view prompt_name);

  // The ids of the prompt and the text, uncut and without the tokens around a sequence.
  Result<std::vector<TokenId>> Prompted(std::string_view text) const;

  Result<EncodedText> Encode(std::string_view text) const;
  // `first` is from Prompted. Tokens are cut from the longer text first.
  Result<EncodedText> EncodePair(std::span<const TokenId> first, std::string_view second) const;

  // How many tokens pooling passes over: those of the prompt alone, but for a last special one.
  Result<size_t> UnpooledTokens() const;

 private:
  TextEncoder(const Model& model, std::string_view prompt);

  std::span<const TokenId> Keep(std::span<const TokenId> tokens, size_t count) const;

  const EmbeddingInfo& info_;
  const Tokenizer& tokenizer_;
  std::string_view prompt_;
};

}  // namespace hearth
