// The contents of a model's tokenizer files, as plain structs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "converter/text/compile_text.h"
#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/text/text_steps.h"
#include "engine/text/tokenizer.h"

namespace hearth {

struct AddedTokenSpec {
  std::string content;
  TokenId id = 0;
  bool special = false;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  bool control = false;  // As a special token, it never matches in a caller's text.
};

struct BpeSpec {
  std::unordered_map<std::string, TokenId> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;
  std::optional<std::string> unknown_token;
  bool byte_level = false;
  bool byte_fallback = false;
  bool fuse_unknown = false;
  bool ignore_merges = false;
  // Mark each symbol after a word's first, and a word's last.
  std::string continuing_prefix;
  std::string end_suffix;
  // Set for a WordPiece model, which has no merges.
  std::optional<std::string> piece_prefix;
  uint16_t longest_word = 0;
  // By id. Not empty for a Unigram model, which has no merges either.
  std::vector<double> scores;

  bool has_affixes() const { return !continuing_prefix.empty() || !end_suffix.empty(); }
};

// Applied to each token in this order.
struct DecoderSpec {
  bool separates_tokens = false;              // Each token gets a space before it.
  std::optional<std::string> joining_prefix;  // Tokens without it get a space before them.
  std::vector<std::pair<std::string, std::string>> replacements;
  bool byte_level = false;
  bool byte_fallback = false;
  bool drops_spaces_of_first_token = false;
  bool drops_leading_space = false;
  bool drops_last_space = false;
  bool cleans_spaces = false;  // Of the whole text.
};

struct TokenizerSpec {
  std::vector<TextStep> normalizers;
  std::vector<TextStep> pre_tokenizers;
  std::vector<AddedTokenSpec> added_tokens;
  BpeSpec bpe;
  std::vector<TokenId> sequence_prefix;
  std::vector<TokenId> sequence_suffix;
  // Ids and their type ids. Empty if the template for a pair is not known.
  std::vector<std::pair<TokenId, int>> pair = {{kFirstText, 0}, {kSecondText, 1}};
  DecoderSpec decoder;

  std::optional<std::string> chat_template;
  std::optional<std::string> tool_template;
  std::string template_variables = "{}";
  std::vector<TokenId> end_tokens;
  bool truncates_left = false;
  Status decodes;
};

// Reads each file from the first of `folders` that has it. Returns nullopt if there is no
// tokenizer.json.
Result<std::optional<TokenizerSpec>> ReadTokenizerSpec(std::span<const Path> folders,
                                                       const TokenizerOverrides& overrides);

}  // namespace hearth
