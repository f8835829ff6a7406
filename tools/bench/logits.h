#pragma once

#include <cstdio>

#include "tools/bench/measure.h"

namespace hearth {

// For measuring quality. Each line of `tokens_file` is a sequence of ids; writes the logits after
// each id as raw float32. Every step also carries other rows for `streams - 1` other sequences.
Status WriteLogits(const BenchSetup& setup, int streams, const Path& tokens_file, std::FILE* out);

}  // namespace hearth
