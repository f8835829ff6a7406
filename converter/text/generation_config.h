// Reads the keys of transformers' GenerationConfig. Each key that affects the output is either
// applied or refused by name; docs/text.md lists them.
#pragma once

#include <span>

#include "converter/text/compile_text.h"
#include "converter/text/settings.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

// Reads generation_config.json, or else the "search" section of genai_config.json, or else
// config.json.
Result<Settings> FindGenerationConfig(std::span<const Path> folders);

// Reads the settings that language and speech models share: the logit rules, the repetition penalty
// and the length limits.
Result<GenerationDefaults> ReadDecodingRules(const Settings& config, int vocabulary_size,
                                             int context_length);

// Reads all of a language model's settings. `text` is null if the model has no tokenizer.
Result<GenerationDefaults> ReadGenerationDefaults(std::span<const Path> folders,
                                                  int vocabulary_size, int context_length,
                                                  const CompiledText* text);

}  // namespace hearth
