#pragma once

#include <string>

namespace hearth {

// Returns the language code for any spelling that transformers accepts: "de" for "de", "<|de|>" or
// "German".
std::string WhisperLanguageCode(std::string language);

}  // namespace hearth
