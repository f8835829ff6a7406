// The inputs on which a package is compared with its source.
#pragma once

#include <optional>
#include <vector>

#include "converter/graph/graph.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

using Tensors = std::vector<NamedTensor>;

// A folder for each sample of `--samples`. Without that flag there is one sample, with no folder.
Result<std::vector<std::optional<Path>>> SampleFolders(const std::optional<Path>& samples);

// Inputs that the folder lacks are seeded, with open axes of `length`. `graph` has its views
// folded, which shows the size of a table that stands behind one.
Result<Tensors> ReadSample(const Graph& graph, const std::optional<Path>& folder, int64_t length,
                           const TensorMemory& memory);

}  // namespace hearth
