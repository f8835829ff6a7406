#pragma once

#include <string>

namespace hearth {

// "de", for each spelling that transformers takes: "de", "<|de|>" or "German".
std::string WhisperLanguageCode(std::string language);

}  // namespace hearth
