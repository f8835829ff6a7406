#include "converter/text/named_tokens.h"

#include <algorithm>

namespace hearth {

std::string SpellingOf(const TokenizerJson& token) {
  const TokenizerJson& spelling = token.is_object() ? Field(token, "content") : token;
  return spelling.is_string() ? spelling.get<std::string>() : "";
}

Status NamedTokens::Add(const TokenizerJson& description, const TokenizerJson& id) {
  AddedTokenSpec token{.content = description.at("content").get<std::string>(),
                       .special = Flag(description, "special"),
                       .normalized = Flag(description, "normalized", !Flag(description, "special")),
                       .single_word = Flag(description, "single_word"),
                       .lstrip = Flag(description, "lstrip"),
                       .rstrip = Flag(description, "rstrip")};
  HEARTH_ASSIGN(token.id, ReadTokenId(id));
  if (const auto known = added_.find(token.content); known != added_.end()) {
    token.id = known->second.id;
    token.special |= known->second.special;
  }
  if (!token.content.empty()) added_[token.content] = token;
  return {};
}

Status NamedTokens::Name(const TokenizerJson& names) {
  // In the order in which transformers gives out ids.
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                           "cls_token", "mask_token"}) {
    HEARTH_TRY(MakeSpecial(name, Field(names, name)));
  }
  for (const auto& entry : names.items()) {
    if (entry.key().ends_with("_token")) HEARTH_TRY(MakeSpecial(entry.key(), entry.value()));
  }
  for (const char* list : {"extra_special_tokens", "additional_special_tokens"}) {
    const TokenizerJson& tokens = Field(names, list);
    for (const auto& entry : tokens.items()) {
      HEARTH_TRY(MakeSpecial(tokens.is_object() ? entry.key() : "", entry.value()));
    }
  }
  return {};
}

Status NamedTokens::MakeSpecial(const std::string& name, const TokenizerJson& token) {
  const std::string content = SpellingOf(token);
  if (!name.empty() && (token.is_string() || token.is_object())) variables_[name] = content;
  if (content.empty()) return {};
  if (!added_.contains(content)) {
    TokenizerJson description = token.is_object() ? token : TokenizerJson{{"content", content}};
    description["special"] = true;
    const auto known = model_.vocabulary.find(content);
    const TokenId id = known == model_.vocabulary.end() ? NextId() : known->second;
    HEARTH_TRY(Add(description, static_cast<uint32_t>(id)));
  }
  added_[content].special = true;
  return {};
}

TokenId NamedTokens::NextId() {
  if (next_id_ == 0) {
    for (const auto& entry : model_.vocabulary) next_id_ = std::max(next_id_, entry.second + 1);
    for (const auto& entry : added_) next_id_ = std::max(next_id_, entry.second.id + 1);
  }
  return next_id_++;
}

const AddedTokenSpec* NamedTokens::Find(const TokenizerJson& token) const {
  const auto found = added_.find(SpellingOf(token));
  return found == added_.end() ? nullptr : &found->second;
}

std::vector<AddedTokenSpec> NamedTokens::tokens() const {
  std::vector<AddedTokenSpec> tokens;
  tokens.reserve(added_.size());
  for (const auto& entry : added_) tokens.push_back(entry.second);
  return tokens;
}

}  // namespace hearth
