// Stores the states of a decoder on the generic path in a KvSequence, so that they are shared,
// rewound and accounted for as a fused decoder's are. A state that grows keeps each token's part in
// that token's page. The states of fixed size make up the sequence's live state.
#pragma once

#include <span>
#include <vector>

#include "engine/package/description.h"
#include "engine/state/kv_sequence.h"
#include "engine/state/page_slots.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

class StateLayout {
 public:
  static Result<StateLayout> Of(std::span<const StateInfo> states);

  const SequenceLayout& sequence() const { return sequence_; }
  PageSlots slots() const;
  bool empty() const { return states_.empty(); }

  // Returns the states after `count` tokens, where `count` is the sequence's size or the `end` of
  // the last Store. Returns no tensors if `count` is 0.
  Result<std::vector<Tensor>> Load(const KvSequence& sequence, int count,
                                   const TensorMemory& memory) const;

  // Stores the states from a run of the tokens from `first` up to `end`. Their pages must be
  // reserved.
  Status Store(const KvSequence& sequence, int first, int end,
               std::span<const Tensor> states) const;

 private:
  // One that grows is laid out in a page as [outer][kPageTokens][inner].
  struct State : StateInfo {
    size_t offset;
    int64_t outer;
    int64_t inner;

    float* At(const KvSequence& sequence, int64_t index, int position) const;
  };

  std::vector<State> states_;
  SequenceLayout sequence_;
};

}  // namespace hearth
