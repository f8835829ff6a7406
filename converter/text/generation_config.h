// The keys of transformers' GenerationConfig. Each that changes its result is applied, or refused
// by name; docs/text.md lists them.
#pragma once

#include <span>

#include "converter/text/compile_text.h"
#include "converter/text/settings.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

// generation_config.json, or else the search of genai_config.json, or else config.json.
Result<Settings> FindGenerationConfig(std::span<const Path> folders);

// What language and speech models have in common: the rules, the repetition penalty and the
// lengths.
Result<GenerationDefaults> ReadDecodingRules(const Settings& config, int vocabulary_size,
                                             int context_length);

// All of a language model's. `text` is null if it has no tokenizer.
Result<GenerationDefaults> ReadGenerationDefaults(std::span<const Path> folders,
                                                  int vocabulary_size, int context_length,
                                                  const CompiledText* text);

}  // namespace hearth
