// Reads a Whisper model's tokenizer and configuration files.
#pragma once

#include <optional>
#include <span>

#include "engine/base/file.h"
#include "engine/package/generation_defaults.h"
#include "engine/package/speech_info.h"

namespace hearth {

// Returns the special tokens, the languages, the task, the tokens to suppress and, if stated, the
// number of mel bins. Returns nullopt if there is no Whisper tokenizer.
Result<std::optional<SpeechInfo>> ReadSpeechFiles(std::span<const Path> folders);

// The rest of the generation configuration, for a decoder of this size.
Result<GenerationDefaults> ReadSpeechDefaults(std::span<const Path> folders, int vocabulary_size,
                                              int context_length);

}  // namespace hearth
