// Brings a step's logits to the host. Of a row whose sequence asks for a few candidates, only those
// cross: a whole row has up to a megabyte, and some hosts read a GPU's results without a cache.
#pragma once

#include "engine/gpu/program.h"

namespace hearth::gpu {

// Adds the dispatches. `logits` are sampled rows.
SelectTask AddLogitDownload(Builder& builder, const DeviceRows& logits);

// The first `rows` rows of the step that has just run, as Decoder::Step gives them. They may lie in
// `spare`.
Result<std::span<float>> ReadLogits(const Program& program, const SelectTask& download, size_t rows,
                                    std::vector<float>& spare);

}  // namespace hearth::gpu
