// How KV pages hold the states of a decoder on the generic path, so that they are shared, cut
// short and counted as a fused decoder's are.
//
// A state that grows has its part for each token in that token's page. One of a fixed size cannot
// be cut short, so each page has it as it was after the last token that was computed there.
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

  // After how many of the sequence's tokens the states are known. The rest must be run again.
  int Known(const KvSequence& sequence) const;

  // How far a run that starts at `first` may go before its states must be stored.
  int NextStop(int first) const;

  // After `count` tokens, which Known or a Store gave. None for no tokens.
  Result<std::vector<Tensor>> Load(const KvSequence& sequence, int count,
                                   const TensorMemory& memory) const;

  // What a run of the tokens from `first` up to `end` gave. Their pages must be reserved.
  Status Store(const KvSequence& sequence, int first, int end,
               std::span<const Tensor> states) const;

 private:
  // In a page it is [outer][kPageTokens, if it grows][inner].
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
