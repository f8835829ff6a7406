// Makes a graph's inputs from a picture, as the model's processor would.
#pragma once

#include <vector>

#include "engine/model/model.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

// Adds the picture to `inputs`, and a mask of ones if the graph takes one and none is given. An
// empty `name` stands for the graph's only input with four axes.
Status AddImage(const Model& model, const std::string& graph, const std::string& name,
                const Path& file, const TensorMemory& memory, std::vector<NamedTensor>& inputs);

}  // namespace hearth
