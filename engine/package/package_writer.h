#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/package/description.h"

namespace hearth {

// Fills the zeroed `bytes` with the tensor of that index, in its layout.
using TensorProducer = std::function<Status(int tensor, std::span<std::byte> bytes)>;

// Assigns the tensors' offsets, and holds one tensor in memory at a time. `path` changes only on
// success.
Status WritePackage(const Path& path, PackageDescription description,
                    const TensorProducer& produce);

}  // namespace hearth
