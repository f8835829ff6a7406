// Turns a model's tokenizer files into the tables that TextModel reads in place.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/base/token.h"

namespace hearth {

// What sentence-transformers changes in a tokenizer.
struct TokenizerOverrides {
  std::string config_json = "{}";  // Its keys override those of tokenizer_config.json.
  bool lowercase = false;
};

struct CompiledText {
  std::vector<std::byte> bytes;
  int vocabulary_size = 0;          // The highest id, plus one.
  std::vector<TokenId> end_tokens;  // The end tokens named in the tokenizer's configuration files.
  std::vector<std::string> warnings;  // What was converted, but will not work as the files specify.
  std::map<std::string, TokenId> special_tokens;
  bool truncates_left = false;
  bool joins_pairs = false;  // Whether it has a template for a pair of texts.
  Status decodes;            // Fails if ids cannot be turned into text as the configuration asks.
};

// Reads each file from the first of `folders` that has it. Returns nullopt if there is no
// tokenizer.json. A part of the tokenizer that Hearth does not implement is refused by name. A chat
// template that Hearth cannot render is only a warning, since the model can still continue raw
// text.
Result<std::optional<CompiledText>> CompileText(std::span<const Path> folders,
                                                const TokenizerOverrides& overrides = {});

}  // namespace hearth
