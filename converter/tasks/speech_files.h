#pragma once

#include <optional>
#include <span>

#include "engine/base/file.h"
#include "engine/package/generation_defaults.h"
#include "engine/package/speech_info.h"

namespace hearth {

// What the tokenizer's and the configuration's files say: the mel bins, if they do, the special
// tokens, the languages, the task and what to suppress. Nothing if there is no tokenizer of
// Whisper's kind.
Result<std::optional<SpeechInfo>> ReadSpeechFiles(std::span<const Path> folders);

// The rest of the generation configuration, for a decoder of this size.
Result<GenerationDefaults> ReadSpeechDefaults(std::span<const Path> folders, int vocabulary_size,
                                              int context_length);

}  // namespace hearth
