// Which class AutoTokenizer takes for a model's files.
#pragma once

#include <string>
#include <string_view>

#include "converter/text/settings.h"

namespace hearth {

// Its name without "Tokenizer" and "Fast". Empty if tokenizer.json is taken as it is. `config` is
// tokenizer_config.json, and `model` is config.json.
Result<std::string> ChooseTokenizerClass(const Settings& config, const Settings& model,
                                         const nlohmann::json& tokenizer);

// Of words that spaces divide.
bool HasWord(std::string_view words, std::string_view word);

}  // namespace hearth
