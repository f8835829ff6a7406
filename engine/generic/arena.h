// Places the values of a graph with fixed input shapes in one block, so that a run takes its memory
// at once, and no more than the values that are alive together need.
//
//   const ArenaPlan plan = PlanArena(program, context);
//   TensorArena arena(plan, block);        // plan.bytes
//   context.arena = &arena;          // ... and arena.Enter(index) before each instruction.
//
// The plan comes from a dry run. An operator's scratch, the graph's outputs, and whatever follows a
// shape that depends on data are left to TensorMemory.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/generic/ops/op_call.h"

namespace hearth {

struct GenericProgram;

struct ArenaPlan {
  struct Slot {
    size_t first, last;  // The instruction that makes the tensor, and the one that frees it.
    size_t bytes;
    size_t offset = 0;

    bool SharesBytesWith(const Slot& other) const {
      return offset < other.offset + other.bytes && other.offset < offset + bytes;
    }
  };

  std::vector<Slot> slots;  // Sorted by `first`.
  size_t bytes = 0;
};

// The plan is empty if an input's shape is open.
ArenaPlan PlanArena(const GenericProgram& program, OpContext context);

// One run's use of a plan. It gives out a slot only while no live tensor overlaps it, so a run that
// departs from the dry run is still right.
class TensorArena : public TensorSource {
 public:
  TensorArena(const ArenaPlan& plan, Tensor block) : plan_(plan), block_(std::move(block)) {}

  void Enter(size_t instruction) { instruction_ = instruction; }
  std::optional<Tensor> Take(ElementType type, const Shape& shape) override;

 private:
  struct Lease {
    const ArenaPlan::Slot* slot;
    std::weak_ptr<const void> owner;
  };

  const ArenaPlan& plan_;
  Tensor block_;
  size_t instruction_ = 0;
  std::vector<Lease> leases_;
};

}  // namespace hearth
