// The operators that the generic path knows: Hearth's, and those of any custom libraries.
//
//   OperatorSet operators;
//   HEARTH_TRY(operators.LoadLibrary("libmy_ops.so"));
//   HEARTH_ASSIGN(const CheckedNode checked, operators.Check(node));
//
// Once its libraries are loaded, any thread may use it.
#pragma once

#include <map>
#include <string>

#include "engine/base/file.h"
#include "engine/generic/ops/checked_node.h"

namespace hearth {

// The newest standard opset whose changes to the operators are implemented or refused by name.
inline constexpr int kNewestOpset = 29;

class OperatorSet {
 public:
  OperatorSet();

  // Runs the library's code, and keeps it loaded until the process ends.
  Status LoadLibrary(const Path& path);

  // Refuses an operator, an opset, an attribute or a number of operands that is not implemented.
  Result<CheckedNode> Check(const NodeInfo& node) const;

  const std::map<std::string, Operation, std::less<>>& operations() const { return operations_; }

 private:
  std::map<std::string, Operation, std::less<>> operations_;
};

}  // namespace hearth
