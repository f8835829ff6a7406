// A tokenizer's added tokens, and the names, such as eos_token, that its files give to some tokens.
#pragma once

#include <map>
#include <string>

#include "converter/text/json_parts.h"

namespace hearth {

class NamedTokens {
 public:
  explicit NamedTokens(const BpeSpec& model) : model_(model) {}

  // A later description of a token replaces an earlier one's flags, but not its id.
  Status Add(const TokenizerJson& description, const TokenizerJson& id);

  // Marks as special each token that `names` lists under a key ending in _token, or in a list of
  // special tokens. As in transformers, a token that has no id gets the next free id.
  Status Name(const TokenizerJson& names);

  // Null if there is no such token. `token` is a string, or an object with its content.
  const AddedTokenSpec* Find(const TokenizerJson& token) const;

  // The token names, as variables for the chat template.
  const TokenizerJson& variables() const { return variables_; }
  std::vector<AddedTokenSpec> tokens() const;

 private:
  Status MakeSpecial(const std::string& name, const TokenizerJson& token);
  TokenId NextId();

  const BpeSpec& model_;
  std::map<std::string, AddedTokenSpec> added_;
  TokenizerJson variables_ = TokenizerJson::object();
  TokenId next_id_ = 0;  // Not computed until a new id is needed.
};

// Returns the token's text. Empty unless `token` is a string, or an object with a string as its
// "content".
std::string SpellingOf(const TokenizerJson& token);

}  // namespace hearth
