// Compares a graph's output with expected values from a file, for `hearth run`.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/base/file.h"
#include "engine/tensor/difference.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

inline constexpr Tolerance kFloatTolerance{1e-4, 1e-4};

// `argument` is OUTPUT=FILE, or just FILE for the first output. The file is .npy or raw float32.
// Prints the element with the largest error, and fails if any element exceeds the tolerance. If no
// tolerance is `given`, floats use kFloatTolerance and integers must be equal.
Status CompareOutput(std::span<const NamedTensor> outputs, const std::string& argument,
                     std::optional<Tolerance> given);

}  // namespace hearth
