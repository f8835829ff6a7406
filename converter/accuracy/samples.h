// The inputs on which a package is compared with its source.
#pragma once

#include <optional>
#include <vector>

#include "converter/graph/graph.h"
#include "engine/package/description.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

using Tensors = std::vector<NamedTensor>;

// Returns a folder for each sample of `--samples`. Without that flag there is one sample, with no
// folder.
Result<std::vector<std::optional<Path>>> SampleFolders(const std::optional<Path>& samples);

// Inputs that the folder lacks are generated from a seed, in sizes that suit the package. `graph`
// must have been through FoldViews, so that the size of a table behind a transpose or cast is
// known.
Result<Tensors> ReadSample(const Graph& graph, const std::optional<Path>& folder,
                           const PackageDescription& package, const TensorMemory& memory);

}  // namespace hearth
