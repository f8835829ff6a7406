// Finds the tokenizer class that transformers' AutoTokenizer would choose for a model's files.
#pragma once

#include <string>
#include <string_view>

#include "converter/text/settings.h"

namespace hearth {

// Returns the class name without "Tokenizer" and "Fast", or "" if tokenizer.json is used unchanged.
// `config` is tokenizer_config.json, and `model` is config.json.
Result<std::string> ChooseTokenizerClass(const Settings& config, const Settings& model,
                                         const nlohmann::json& tokenizer);

// Whether `word` is in the space-separated list `words`.
bool HasWord(std::string_view words, std::string_view word);

}  // namespace hearth
