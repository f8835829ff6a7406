#pragma once

#include <span>
#include <string>

#include "engine/base/file.h"
#include "engine/runtime/named_tensor.h"
#include "engine/tensor/difference.h"

namespace hearth {

// `argument` is OUTPUT=FILE, or a file for the first output: .npy, or raw float32. Prints the worst
// element, and fails if any is past the tolerance.
Status CompareOutput(std::span<const NamedTensor> outputs, const std::string& argument,
                     const Tolerance& tolerance);

}  // namespace hearth
