// The role of each input of a decoder, and the tensor to feed it in a probed step.
#pragma once

#include <map>
#include <set>

#include "converter/graph/graph.h"

namespace hearth {

// A step of one sequence: `tokens` new tokens after `past` cached ones.
struct ProbeStep {
  int64_t past;
  int64_t tokens;

  int64_t total() const { return past + tokens; }
};

class DecoderInputs {
 public:
  // `encoder_output` is the input that cross-attention reads, or kNone.
  static Result<DecoderInputs> Find(const Graph& graph, ValueId encoder_output);

  ValueId tokens() const { return tokens_; }
  bool has_past() const { return has_past_; }
  // Whether the input is a state that keeps its size from step to step, unlike a KV cache.
  bool IsFixedState(ValueId id) const { return fixed_states_.contains(id); }
  // Whether some output of the graph is the fixed state `id`, updated by a convolution or a linear
  // attention and by nothing else.
  bool IsPassedOn(ValueId id) const { return passed_on_.contains(id); }

  // A step of up to `tokens` tokens that ends at position `end`. For a decoder without a KV cache,
  // the step starts at position 0.
  ProbeStep StepEndingAt(int64_t end, int64_t tokens) const {
    const int64_t past = has_past_ && tokens < end ? end - tokens : 0;
    return {past, end - past};
  }

  // Some graphs' masks fit a prompt, and single tokens after it, but not several after a past.
  void set_masks_one_token() { masks_one_token_ = true; }
  // As StepEndingAt, for a step whose masks are probed.
  ProbeStep MaskedStepEndingAt(int64_t end, int64_t tokens) const {
    return StepEndingAt(end, masks_one_token_ && tokens < end ? 1 : tokens);
  }

  // Whether the input's elements depend on the text, as the token ids and the KV cache do.
  bool IsData(ValueId id) const;

  // Returns the input's tensor for `step`. It is shape-only if IsData(id).
  Result<Tensor> Feed(const Graph& graph, ValueId id, ProbeStep step,
                      const TensorMemory& memory) const;

 private:
  std::map<ValueId, Role> roles_;
  std::set<ValueId> unread_pasts_;
  std::set<ValueId> fixed_states_;
  std::set<ValueId> passed_on_;
  ValueId tokens_ = kNone;
  bool has_past_ = false;
  bool masks_one_token_ = false;
};

// A merged decoder chooses between its two branches by a bool input. This makes that input a
// constant.
void ChooseBranch(Graph& graph, bool with_past);

}  // namespace hearth
