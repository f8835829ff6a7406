// The readers of each part of the tokenizer files. Where a field is missing or has the wrong type,
// they throw nlohmann's exception, which ReadTokenizerSpec turns into an error that names the file.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "converter/files/json_file.h"
#include "converter/text/tokenizer_spec.h"
#include "engine/base/result.h"

namespace hearth {

using TokenizerJson = nlohmann::json;

inline bool Flag(const TokenizerJson& object, const std::string& name, bool otherwise = false) {
  const TokenizerJson& value = Field(object, name);
  return value.is_null() ? otherwise : value.get<bool>();
}

// Which kind of model has these fields. Old files leave the type out.
inline std::string KindOfModel(const TokenizerJson& model) {
  if (model.contains("merges")) return "BPE";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  return Field(model, "vocab").is_array() ? "Unigram" : "WordLevel";
}

Result<TokenId> ReadTokenId(const TokenizerJson& value);

// Reads the normalizer, pre-tokenizer, post-processor and decoder of tokenizer.json.
Status ReadPipeline(const TokenizerJson& root, TokenizerSpec& spec);

}  // namespace hearth
