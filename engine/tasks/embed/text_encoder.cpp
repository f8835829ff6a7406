#include "engine/tasks/embed/text_encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/package/description.h"
#include "engine/text/text_model.h"

namespace hearth {

TextEncoder::TextEncoder(const Model& model, std::string_view prompt)
    : info_(*model.embedding()), tokenizer_(model.text()->tokenizer()), prompt_(prompt) {}

Result<TextEncoder> TextEncoder::Create(const Model& model, std::string_view prompt_name) {
  const EmbeddingInfo& info = *model.embedding();
  if (prompt_name.empty()) return TextEncoder(model, info.prompt);
  if (info.prompts.empty()) {
    return Fail(ErrorCode::kUnsupported,
                "the package was written before Hearth kept a model's prompts; convert the model "
                "again to name one");
  }
  const auto found = info.prompts.find(prompt_name);
  if (found == info.prompts.end()) {
    std::vector<std::string_view> names;
    names.reserve(info.prompts.size());
    for (const auto& [name, text] : info.prompts) names.push_back(name);
    return Fail(ErrorCode::kInvalidArgument, "the model has no prompt '{:.60}'; it has {}",
                prompt_name, fmt::join(names, ", "));
  }
  HEARTH_REQUIRE(info.pools_prompt || info.pooling != Pooling::kInGraph || found->second.empty(),
                 "the model's graph would pool the prompt too; convert it with --pooling");
  return TextEncoder(model, found->second);
}

Result<std::vector<TokenId>> TextEncoder::Prompted(std::string_view text) const {
  if (info_.strips_space) {
    constexpr std::string_view kSpace = " \t\r\n";
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  }
  MarkedText prompted(prompt_);
  prompted.Append(text, /*marked=*/true);
  return tokenizer_.Encode(prompted);
}

std::span<const TokenId> TextEncoder::Keep(std::span<const TokenId> tokens, size_t count) const {
  return info_.cuts_start ? tokens.last(count) : tokens.first(count);
}

Result<EncodedText> TextEncoder::Encode(std::string_view text) const {
  HEARTH_ASSIGN(const std::vector<TokenId> all, Prompted(text));
  constexpr TokenId kText = -1;  // Stands for the text's own ids.
  std::vector<TokenId> tokens = {kText};
  tokenizer_.AddSequenceTokens(tokens);
  const size_t room = std::max<int64_t>(1, info_.max_tokens + 1 - std::ssize(tokens));
  const std::span kept = Keep(all, std::min(room, all.size()));
  tokens.insert(tokens.erase(std::ranges::find(tokens, kText)), kept.begin(), kept.end());
  return EncodedText{std::move(tokens), {}, static_cast<int>(all.size() - kept.size())};
}

Result<EncodedText> TextEncoder::EncodePair(std::span<const TokenId> first,
                                            std::string_view second) const {
  HEARTH_ASSIGN(const std::vector<TokenId> other,
                tokenizer_.Encode(MarkedText(second, /*marked=*/true)));
  const size_t added = tokenizer_.JoinPair({}, {}).ids.size();
  const size_t room = std::max<int64_t>(2, info_.max_tokens - static_cast<int64_t>(added));
  // As in `tokenizers`: the shorter text keeps up to half of the room, and the longer the rest.
  const bool first_is_longer = first.size() > other.size();
  const size_t shorter = std::min({first.size(), other.size(), room / 2});
  const size_t longer = std::min(std::max(first.size(), other.size()), room - shorter);
  TokenPair pair = tokenizer_.JoinPair(Keep(first, first_is_longer ? longer : shorter),
                                       Keep(other, first_is_longer ? shorter : longer));
  return EncodedText{std::move(pair.ids), std::move(pair.type_ids),
                     static_cast<int>(first.size() + other.size() - shorter - longer)};
}

Result<size_t> TextEncoder::UnpooledTokens() const {
  if (info_.pools_prompt || prompt_.empty()) return 0;
  HEARTH_ASSIGN(const EncodedText prompt, Encode(""));
  const std::vector<TokenId>& tokens = prompt.tokens;
  return tokens.size() - (!tokens.empty() && tokenizer_.TokenBytes(tokens.back()).empty() ? 1 : 0);
}

}  // namespace hearth
