// Stores the states of a decoder on the generic path in KV pages, so that they are shared,
// truncated and accounted for as a fused decoder's KV cache is.
//
// A state that grows keeps each token's part in that token's page. A state of fixed size cannot be
// truncated, so each page holds a copy from after the last token that was computed in the page.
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

  size_t page_bytes() const { return page_bytes_; }
  PageSlots slots() const;
  bool empty() const { return states_.empty(); }

  // How many of the sequence's tokens the stored states cover. The rest must be run again.
  int Known(const KvSequence& sequence) const;

  // The position at which a run that starts at `first` must stop, so that its states are stored.
  int NextStop(int first) const;

  // Returns the states after `count` tokens, where `count` comes from Known or from the last Store.
  // Returns no tensors if `count` is 0.
  Result<std::vector<Tensor>> Load(const KvSequence& sequence, int count,
                                   const TensorMemory& memory) const;

  // Stores the states from a run of the tokens from `first` up to `end`. Their pages must be
  // reserved.
  Status Store(const KvSequence& sequence, int first, int end,
               std::span<const Tensor> states) const;

 private:
  // Its layout in a page is [outer][kPageTokens, if the state grows][inner].
  struct State : StateInfo {
    size_t offset;
    int64_t outer;
    int64_t inner;

    float* At(const KvSequence& sequence, int64_t index, int position) const;
  };

  std::vector<State> states_;
  bool has_fixed_ = false;
  size_t page_bytes_ = 0;
};

}  // namespace hearth
