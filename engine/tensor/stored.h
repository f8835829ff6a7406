// Converts tensors to and from their stored form in files and messages: little-endian and
// row-major, with half floats in two bytes, and 4-bit integers two to a byte, the first in the low
// nibble.
#pragma once

#include <memory>
#include <string>

#include "engine/base/file.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

// With an `owner`, bytes that need no conversion are shared instead of copied.
Result<Tensor> FromStored(ElementType type, Shape shape, Bytes bytes, const TensorMemory& memory,
                          std::shared_ptr<const void> owner = nullptr);

std::string ToStored(const Tensor& tensor);

}  // namespace hearth
