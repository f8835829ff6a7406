// The two halves of an If. An output that is not `present` belongs to the branch not taken.
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

Result<bool> Condition(const OpCall& call) {
  HEARTH_REQUIRE(call.in(0).size() == 1, "its condition is {}", Describe(call.in(0)));
  return call.in(0).Int() != 0;
}

Status Gate(OpCall& call) {
  // While shapes are inferred, an unknown condition takes both branches.
  if (call.in(0).shape_only()) return call.Give(call.in(1));
  HEARTH_ASSIGN(const bool condition, Condition(call));
  return condition == (call.node().Int("when", 0) != 0) ? call.Give(call.in(1)) : Status();
}

Status Merge(OpCall& call) {
  if (call.in(0).shape_only()) {
    const Tensor& either = call.in(call.has(1) ? 1 : 2);
    if (either.sequence() != nullptr) return call.Give(either);
    return call.Give(Tensor::ShapeOnly(either.type(), either.shape()));
  }
  HEARTH_ASSIGN(const bool condition, Condition(call));
  return call.Give(call.in(condition ? 1 : 2));
}

constexpr OpSpec kBranchOps[] = {
    {op::kGate, 1, "B V", 1, "when!", Gate},
    {op::kMerge, 1, "B V? V?", 1, "", Merge},
};

}  // namespace

std::span<const OpSpec> BranchOps() { return kBranchOps; }

}  // namespace hearth
