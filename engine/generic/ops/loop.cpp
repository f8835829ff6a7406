// The two ends of a loop. GenericRun jumps from the second back to the first.
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// Whether iteration number `iteration` runs.
Result<bool> Continues(const OpCall& call, int64_t iteration) {
  const Tensor &trips = call.in(loop::kTrips), &condition = call.in(loop::kCondition);
  HEARTH_REQUIRE(!trips.present() || trips.size() == 1, "its trip count is {}", Describe(trips));
  HEARTH_REQUIRE(!condition.present() || condition.size() == 1, "its condition is {}",
                 Describe(condition));
  return call.dry() || ((!trips.present() || iteration < trips.Int()) &&
                        (!condition.present() || condition.Int() != 0));
}

// Gives the iteration's number, whether it runs, and the inputs from `first_state` as its states.
Status GiveIteration(OpCall& call, int64_t iteration, bool runs, size_t first_state) {
  HEARTH_TRY(call.Give(Filled(call, ElementType::kInt64, {}, static_cast<double>(iteration)),
                       loop::kIteration));
  for (size_t input = first_state; input < call.inputs().size(); ++input) {
    HEARTH_TRY(call.Give(call.in(input), loop::kStates + input - first_state));
  }
  return call.Give(Filled(call, ElementType::kBool, {}, runs ? 1 : 0), loop::kRuns);
}

// Without a first iteration it gives no states, so the body is skipped. While shapes are inferred,
// the body runs once.
Status While(OpCall& call) {
  HEARTH_ASSIGN(const bool runs, Continues(call, 0));
  if (runs) return GiveIteration(call, 0, true, loop::kStates);
  return call.Give(Filled(call, ElementType::kBool, {}, 0), loop::kRuns);
}

Status Repeat(OpCall& call) {
  if (call.dry()) return call.GiveUp();  // States may grow with each iteration.
  HEARTH_TRY(Reshape(call.in(loop::kEndingIteration), {}));
  const int64_t next = call.in(loop::kEndingIteration).Int() + 1;
  HEARTH_ASSIGN(const bool runs, Continues(call, next));
  return GiveIteration(call, next, runs, loop::kEndingIteration + 1);
}

// The number of steps of a Scan: the size that each input has along its axis.
Status ScanLength(OpCall& call) {
  const auto axes = call.node().Ints("axes");
  HEARTH_REQUIRE(axes.size() == call.inputs().size(), "its scan_input_axes do not fit its inputs");
  int64_t length = 0;
  for (size_t input = 0; input < axes.size(); ++input) {
    HEARTH_ASSIGN(const int axis, CheckAxis(axes[input], call.in(input).rank()));
    HEARTH_REQUIRE(input == 0 || call.in(input).dim(axis) == length,
                   "its inputs have {} and {} steps", length, call.in(input).dim(axis));
    length = call.in(input).dim(axis);
  }
  return call.Give(Tensor::Of<int64_t>({}, {length}));
}

constexpr OpSpec kLoopOps[] = {
    {op::kRepeat, 1, "I? B? I V?*", kAnyOutputs, "", Repeat},
    {op::kScanLength, 1, "A~*", 1, "axes!", ScanLength},
    {op::kWhile, 1, "I? B? V?*", kAnyOutputs, "", While},
};

}  // namespace

std::span<const OpSpec> LoopOps() { return kLoopOps; }

}  // namespace hearth
