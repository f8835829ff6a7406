#pragma once

#include <functional>
#include <string>

#include "engine/base/result.h"
#include "engine/tensor/tensor.h"

namespace hearth {

struct NodeInfo;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Called with each value that a node produces. A failure ends the run.
using ValueObserver =
    std::function<Status(const NodeInfo&, const std::string& value, const Tensor&)>;

}  // namespace hearth
