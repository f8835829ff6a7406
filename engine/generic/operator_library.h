// Loads custom operator libraries: Hearth's side of engine/ops/custom/hearth_ops.h.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/generic/ops/op_call.h"

namespace hearth {

struct CustomOperator {
  std::string name;  // With its domain.
  std::function<Status(OpCall&)> run;
};

// The library stays loaded until the process ends.
Result<std::vector<CustomOperator>> OpenOperatorLibrary(const Path& path);

}  // namespace hearth
