#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/base/file.h"
#include "engine/tensor/difference.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

inline constexpr Tolerance kFloatTolerance{1e-4, 1e-4};

// `argument` is OUTPUT=FILE, or a file for the first output: .npy, or raw float32. Prints the worst
// element, and fails if any is past the tolerance. Without one, integers must be equal.
Status CompareOutput(std::span<const NamedTensor> outputs, const std::string& argument,
                     std::optional<Tolerance> given);

}  // namespace hearth
