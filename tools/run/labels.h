// Names the classes that a classifier or a detector scores highest.
#pragma once

#include <span>

#include "engine/package/image_input.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

// Prints nothing unless an output has a logit for each label.
void PrintTopLabels(const ImageInput& image, std::span<const NamedTensor> outputs);

}  // namespace hearth
