// What each input of a decoder is for, and what it holds in a step.
#pragma once

#include <map>
#include <set>

#include "converter/graph/graph.h"

namespace hearth {

// One sequence's step: `tokens` new ones after `past` that are cached.
struct ProbeStep {
  int64_t past;
  int64_t tokens;

  int64_t total() const { return past + tokens; }
};

class DecoderInputs {
 public:
  // `memory` is the input with an encoder's states, or kNone.
  static Result<DecoderInputs> Find(const Graph& graph, ValueId encoder_output);

  ValueId tokens() const { return tokens_; }
  bool has_past() const { return has_past_; }
  // Of up to `tokens` tokens. Without a past, a step has every position.
  ProbeStep StepEndingAt(int64_t end, int64_t tokens) const {
    const int64_t past = has_past_ && tokens < end ? end - tokens : 0;
    return {past, end - past};
  }

  // Whether its elements depend on the text, as those of the tokens and the past do.
  bool IsData(ValueId id) const;

  // Hollow for data.
  Result<Tensor> Feed(const Graph& graph, ValueId id, ProbeStep step,
                      const TensorMemory& memory) const;

 private:
  std::map<ValueId, Role> roles_;
  std::set<ValueId> unread_pasts_;
  ValueId tokens_ = kNone;
  bool has_past_ = false;
};

// A merged decoder chooses between its two graphs by a bool. This makes that a constant.
void ChooseBranch(Graph& graph, bool with_past);

}  // namespace hearth
