#include "engine/generic/state_layout.h"

#include <algorithm>

#include "engine/generic/ops/strides.h"

namespace hearth {
namespace {

// Far above any real model's; it bounds what a package can ask for.
constexpr size_t kMaxBlockBytes = size_t{1} << 32;

}  // namespace

float* StateLayout::State::At(const KvSequence& sequence, int64_t index, int position) const {
  if (axis == kNone) return reinterpret_cast<float*>(sequence.state() + offset);
  auto* first = reinterpret_cast<float*>(sequence.page(position / kPageTokens) + offset);
  return first + (index * kPageTokens + position % kPageTokens) * inner;
}

Result<StateLayout> StateLayout::Of(std::span<const StateInfo> states) {
  StateLayout layout;
  for (const StateInfo& state : states) {
    const bool grows = state.axis != kNone;
    const auto size = static_cast<size_t>(ElementCount(state.shape).value_or(0));
    const size_t copies = grows ? kPageTokens : 1;
    size_t& block_bytes = grows ? layout.sequence_.page_bytes : layout.sequence_.state_bytes;
    if (!CheckShape(state.shape) || size == 0 ||
        size > (kMaxBlockBytes - block_bytes) / sizeof(float) / copies ||
        (grows && (state.axis < 0 || state.axis >= std::ssize(state.shape) ||
                   state.shape[state.axis] != 1))) {
      return Fail(ErrorCode::kBadFile, "a state of {} cannot be kept", Describe(state.shape));
    }
    const int64_t inner = Extent(state.shape, state.axis + 1);
    layout.states_.push_back({state, block_bytes, static_cast<int64_t>(size) / inner, inner});
    block_bytes += size * copies * sizeof(float);
  }
  return layout;
}

PageSlots StateLayout::slots() const {
  PageSlots slots;
  for (const State& state : states_) {
    if (state.axis == kNone) continue;
    slots.runs.push_back(
        {state.offset, static_cast<size_t>(state.outer), state.inner * sizeof(float)});
  }
  return slots;
}

Result<std::vector<Tensor>> StateLayout::Load(const KvSequence& sequence, int count,
                                              const TensorMemory& memory) const {
  std::vector<Tensor> tensors;
  if (count == 0) return tensors;
  for (const State& state : states_) {
    Shape shape = state.shape;
    if (state.axis != kNone) shape[state.axis] = count;
    HEARTH_ASSIGN(tensors.emplace_back(), memory.Allocate(ElementType::kFloat32, shape));
    auto* out = tensors.back().data<float>();
    if (state.axis == kNone) {
      std::copy_n(state.At(sequence, 0, count - 1), state.inner, out);
      continue;
    }
    for (int64_t index = 0; index < state.outer; ++index) {
      for (int position = 0; position < count; position += kPageTokens) {
        out = std::copy_n(state.At(sequence, index, position),
                          std::min(kPageTokens, count - position) * state.inner, out);
      }
    }
  }
  return tensors;
}

Status StateLayout::Store(const KvSequence& sequence, int first, int end,
                          std::span<const Tensor> states) const {
  for (size_t number = 0; number < states_.size(); ++number) {
    const State& state = states_[number];
    const Tensor& tensor = states[number];
    Shape shape = tensor.shape();
    // A graph may drop the oldest positions, which its sliding window hides, so only the last
    // positions are taken.
    const bool grows = state.axis != kNone && state.axis < tensor.rank();
    const int64_t length = grows ? std::exchange(shape[state.axis], 1) : 1;
    if (shape != state.shape || (grows && length < end - first)) {
      return Fail(ErrorCode::kUnsupported, "after {} tokens, the graph gave a state of {}", end,
                  Describe(tensor.shape()));
    }
    for (int64_t index = 0; index < state.outer; ++index) {
      for (int position = grows ? first : end - 1; position < end; ++position) {
        std::copy_n(tensor.data<float>() + ((index + 1) * length + position - end) * state.inner,
                    state.inner, state.At(sequence, index, position));
      }
    }
  }
  return {};
}

}  // namespace hearth
