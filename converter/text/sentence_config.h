// Reads the sentence-transformers files. Each key that changes the result of that library's
// `encode` is either applied or refused by name.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "converter/text/compile_text.h"
#include "engine/package/description.h"

namespace hearth {

struct SentenceConfig {
  bool has_modules = false;
  std::optional<Pooling> pooling;
  bool normalizes = false;
  bool pools_prompt = true;
  std::optional<int> max_tokens;
  int truncate_dim = 0;  // 0 keeps the whole vector.
  std::string prompt;
  decltype(EmbeddingInfo::prompts) prompts;  // Always with "query" and "document".
  TokenizerOverrides tokenizer;
};

// `known` overrides the pooling in the files. If it is kInGraph, the graph is taken to contain the
// other modules too.
Result<SentenceConfig> ReadSentenceConfig(std::span<const Path> folders,
                                          std::optional<Pooling> known);

// As that library's CrossEncoder reads them. The result has a pooling and a length.
Result<SentenceConfig> ReadCrossEncoderConfig(std::span<const Path> folders);

}  // namespace hearth
