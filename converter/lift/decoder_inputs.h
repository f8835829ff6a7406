// What each input of a decoder is for, and what it holds in a step.
#pragma once

#include <map>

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
  static Result<DecoderInputs> Find(const Graph& graph);

  ValueId tokens() const { return tokens_; }
  bool has_past() const { return has_past_; }
  // Whether its elements depend on the text, as those of the tokens and the past do.
  bool IsData(ValueId id) const;

  // Hollow for data.
  Result<Tensor> Feed(const Graph& graph, ValueId id, ProbeStep step,
                      const TensorMemory& memory) const;

 private:
  enum class Role { kUnknown, kTokens, kMask, kPositions, kZero, kPast, kUnreadPast };

  std::map<ValueId, Role> roles_;
  ValueId tokens_ = kNone;
  bool has_past_ = false;
};

// A merged decoder chooses between its two graphs by a bool. This takes the one that has a past.
void ChooseCachedBranch(Graph& graph);

}  // namespace hearth
