#include "engine/generic/arena.h"

#include <algorithm>

#include "engine/base/memory.h"
#include "engine/generic/generic_program.h"

namespace hearth {
namespace {

using Slot = ArenaPlan::Slot;

// Planning cannot yield, and placing takes quadratic time. This many take milliseconds.
constexpr size_t kMostInstructions = 1 << 14;
constexpr size_t kMostSlots = 2048;

// 0 for a tensor that is too small to plan.
size_t SlotBytes(ElementType type, const Shape& shape) {
  const uint64_t bytes = StorageBytes(HeldAs(type), shape).value_or(0);
  return bytes < TensorMemory::kCountedBytes ? 0 : RoundUp(bytes, kCacheLineBytes);
}

// Gives shape-only tensors whose owners tell when the last view of each is gone.
class Recorder : public TensorSource {
 public:
  std::optional<Tensor> Take(ElementType type, const Shape& shape) override {
    const size_t bytes = SlotBytes(type, shape);
    if (bytes == 0) return std::nullopt;
    auto token = std::make_shared<const int>();
    live_.emplace_back(Slot{instruction_, instruction_, bytes}, token);
    return Tensor::Fresh(type, shape, nullptr, std::move(token));
  }

  void EndInstruction() {
    std::erase_if(live_, [&](const auto& entry) {
      const auto& [slot, token] = entry;
      if (token.expired() && slot.first < instruction_)
        slots_.push_back({slot.first, instruction_, slot.bytes});
      return token.expired();
    });
    ++instruction_;
  }

  size_t count() const { return slots_.size() + live_.size(); }
  std::vector<Slot> TakeSlots() { return std::move(slots_); }

 private:
  size_t instruction_ = 0;
  std::vector<std::pair<Slot, std::weak_ptr<const void>>> live_;
  std::vector<Slot> slots_;
};

// Frees values when GenericRun does. A node that fails or cannot tell its shapes gives nothing.
std::vector<Slot> DryRun(const GenericProgram& program, OpContext context,
                         std::vector<Tensor> values) {
  Recorder recorder;
  context.arena = &recorder;
  for (const GenericProgram::Instruction& instruction : program.instructions) {
    const NodeInfo& node = instruction.node.node();
    std::vector<Tensor> inputs, outputs;
    for (const int id : node.inputs) {
      const bool is_constant = id != kNone && program.values[id].tensor != kNone;
      inputs.push_back(is_constant   ? program.constants(id).value_or(Tensor())
                       : id != kNone ? values[id]
                                     : Tensor());
    }
    for (const int id : instruction.last_used) values[id] = {};
    if (!instruction.only_observed) {
      outputs = instruction.node.Call(context, inputs, /*shapes_only=*/true).value_or(outputs);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (node.outputs[index] != kNone) values[node.outputs[index]] = std::move(outputs[index]);
    }
    for (const int id : instruction.last_used) values[id] = {};
    inputs.clear();
    outputs.clear();
    recorder.EndInstruction();
    if (recorder.count() > kMostSlots) break;
  }
  return recorder.TakeSlots();
}

// The largest first, each at the lowest offset that is free for its whole life.
size_t Place(std::vector<Slot>& slots) {
  std::ranges::stable_sort(slots, std::greater(), &Slot::bytes);
  std::vector<Slot> placed;  // By offset.
  size_t bytes = 0;
  for (Slot& slot : slots) {
    for (const Slot& other : placed) {
      if (slot.first <= other.last && other.first <= slot.last && slot.SharesBytesWith(other))
        slot.offset = other.offset + other.bytes;
    }
    placed.insert(std::ranges::upper_bound(placed, slot.offset, {}, &Slot::offset), slot);
    bytes = std::max(bytes, slot.offset + slot.bytes);
  }
  std::ranges::stable_sort(slots, {}, &Slot::first);
  return bytes;
}

}  // namespace

ArenaPlan PlanArena(const GenericProgram& program, OpContext context) {
  if (program.instructions.size() > kMostInstructions) return {};
  std::vector<Tensor> values(program.values.size());
  for (const Port& port : program.inputs) {
    const ValueInfo& input = program.values[port.value];
    if (!input.shape || !CheckShape(*input.shape)) return {};
    values[port.value] = Tensor::ShapeOnly(input.type, *input.shape);
  }
  context.slice = nullptr;
  ArenaPlan plan{DryRun(program, std::move(context), std::move(values))};
  plan.bytes = Place(plan.slots);
  return plan;
}

std::optional<Tensor> TensorArena::Take(ElementType type, const Shape& shape) {
  const size_t bytes = SlotBytes(type, shape);
  if (bytes == 0) return std::nullopt;
  std::erase_if(leases_, [](const Lease& lease) { return lease.owner.expired(); });
  for (const Slot& slot : std::ranges::equal_range(plan_.slots, instruction_, {}, &Slot::first)) {
    const auto overlaps = [&](const Lease& lease) { return lease.slot->SharesBytesWith(slot); };
    if (slot.bytes != bytes || std::ranges::any_of(leases_, overlaps)) continue;
    auto owner = std::make_shared<const Tensor>(block_);
    leases_.push_back({&slot, owner});
    return Tensor::Fresh(type, shape, block_.data() + slot.offset, std::move(owner));
  }
  return std::nullopt;
}

}  // namespace hearth
