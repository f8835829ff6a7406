#pragma once

#include <cstdio>

#include "tools/bench/measure.h"

namespace hearth {

// For measuring quality. Each line of `tokens_file` is a sequence of token ids. Writes the logits
// that follow each id, as raw float32. Each step is batched with rows of `streams - 1` other
// sequences.
Status WriteLogits(const BenchSetup& setup, int streams, const Path& tokens_file, std::FILE* out);

}  // namespace hearth
