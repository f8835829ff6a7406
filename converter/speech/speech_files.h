#pragma once

#include <optional>
#include <span>

#include "engine/base/file.h"
#include "engine/package/speech_info.h"

namespace hearth {

// What the tokenizer's and the configuration's files say: the mel bins, if they do, the special
// tokens, the languages and what to suppress. Nothing if there is no tokenizer of Whisper's kind.
Result<std::optional<SpeechInfo>> ReadSpeechFiles(std::span<const Path> folders);

}  // namespace hearth
