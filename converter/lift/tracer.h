// Tracing: one walk over a decoder, for a small step, that rewrites each node which depends on the
// text as fused operators. Assumptions that one step cannot confirm become deferred checks, which
// positions.h runs.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "converter/lift/prober.h"
#include "converter/lift/row_graph.h"

namespace hearth {

// A value that does not depend on the text, and hides some keys from some queries.
struct Mask {
  enum Kind { kAdded, kTrueShows, kTrueHides } kind;
  ValueId value;
};

struct Visibility {
  std::vector<Mask> masks;
  // `causal` and `window` (the sliding window) come from the node's attributes.
  bool causal = false;
  int64_t window = 0;
  ValueId keys = kNone;  // A value whose `keys_axis` counts the keys; kNone if every key is kept.
  int keys_axis = -1;
};

// The state of an attention between its two products, Q*K and weights*V. Queries and keys are
// labels, as [head, position, size].
struct Scores {
  Tensor queries, keys;
  float scale = 1;
  std::optional<float> cap;  // The soft cap: set by a Tanh, to the factor applied since then.
  Visibility visibility;
  ValueId sinks = kNone;
  bool normalized = false;
  bool tested = false;  // This is IsNaN of the attention weights, which is always false.
};

// What the tracer assumed from one step, and RunDeferredChecks must confirm for the whole context.
struct DeferredChecks {
  struct Table {
    const Node* reader;
    ValueId source;
    int token_axis;    // kNone if `source` has a row for each position already.
    ValueId constant;  // The constant that will get a row for each position.
  };
  struct SlidingWindow {
    const Node* reader;
    Visibility visibility;
    ValueId attended;
    int64_t heads;
  };
  // A value whose elements are all `number` in every step, whatever its shape.
  struct Uniform {
    const Node* reader;
    double number;
  };
  std::vector<Table> tables;
  std::vector<SlidingWindow> windows;
  std::map<ValueId, Tensor> assumed;  // Values assumed to be constant.
  std::map<ValueId, Uniform> uniform;
  std::set<ValueId> positions;  // Values assumed to be the tokens' positions.
  // Values assumed to be the sequence length minus the given number.
  std::map<ValueId, int> lengths;
};

// The number that every element of `x` is, if there is one.
std::optional<double> UniformValue(const Tensor& x);

// Whether `x` holds the position of each token of the step, perhaps for several axes, or only that
// of the first token.
bool HoldsPositions(const Tensor& x, ProbeStep step);
inline bool HoldsLength(const Tensor& x, ProbeStep step, int less) {
  return x.size() == 1 && x.Int() == step.total() - less;
}

class Tracer {
 public:
  // `other` is the probe of a step with different numbers of new and cached tokens.
  Tracer(const Prober& prober, ProbeStep step, const Probe& probe, const Probe& other);

  // Returns the obstacles to lifting. If there are none, only the deferred checks remain.
  std::vector<Problem> Run();
  Graph& graph() { return rows_.graph(); }
  const DeferredChecks& checks() const { return checks_; }

  // ---- For the functions that lift a node.

  const Node& node() const { return *node_; }
  const CheckedNode& checked() const { return *checked_; }
  const Prober& prober() const { return prober_; }
  ProbeStep step() const { return step_; }
  RowGraph& rows() { return rows_; }
  // For each value that is computed from a token's id alone: its element for each id.
  std::map<ValueId, Tensor>& id_maps() { return id_maps_; }
  // For running tensor operations on labels.
  const OpCall& call() const { return call_; }

  bool Has(size_t input) const { return node().Input(input) != kNone; }
  bool IsData(size_t input) const { return prober_.IsData(node().Input(input)); }
  // The input's probed tensor. It is shape-only if the input depends on the text.
  const Tensor& Probed(size_t input) const;
  const Shape& OutputShape() const;

  Result<View> ViewAt(size_t input) const;
  // As ViewAt, but an input with a token axis that does not depend on the text is read from a
  // table.
  Result<View> ViewOrTableAt(size_t input);
  const Scores* ScoresAt(size_t input) const;

  // For an input that does not depend on the text: the axis that counts the step's tokens, if any.
  std::optional<int> TokenAxis(size_t input) const;
  // Treats an input that has no token axis as a constant.
  Result<Tensor> ConstantAt(size_t input);
  // For an input that does not depend on the text: the number that all its elements are, if any.
  std::optional<double> UniformAt(size_t input);
  // Turns an input that has a token axis into a constant table with a row for each position.
  Result<ValueId> TableAt(size_t input);
  // For an input that is already a table with a row for each position.
  Result<ValueId> WholeTableAt(size_t input);

  // Refuses an input that is not the positions of the step's tokens.
  Status TakeAsPositions(size_t input);
  // Refuses an input that is not the sequence length (cached plus new tokens) minus `less`.
  Status TakeAsLength(size_t input, int less = 0);

  // Adds a deferred check of an attention's masks and sliding window.
  void DeferMaskCheck(Visibility visibility, ValueId attended, int64_t heads);
  Status Give(View view, size_t output = 0);
  Status Give(Scores scores);

 private:
  void Visit(size_t index);
  void SkipUnliftedNode();
  Status Finish();
  std::optional<int> AxisOfTokens(ValueId id) const;

  const Prober& prober_;
  const ProbeStep step_;
  const Probe& probe_;
  const Probe& other_;
  const NodeInfo no_node_;
  const OpCall call_;
  RowGraph rows_;
  const Node* node_ = nullptr;
  const CheckedNode* checked_ = nullptr;
  std::map<ValueId, View> views_;
  std::map<ValueId, Scores> scores_;
  std::map<ValueId, Tensor> id_maps_;
  std::vector<bool> lost_;  // Values that cannot be traced, because they depend on an obstacle.
  DeferredChecks checks_;
  std::vector<Problem> obstacles_;
};

using LiftFunction = Status (*)(Tracer&);
using LiftTable = std::span<const std::pair<std::string_view, LiftFunction>>;

LiftTable RowwiseLifts();
LiftTable AttentionLifts();
LiftTable RoutingLifts();
LiftTable ElementwiseLifts();
LiftTable StateLifts();
// Lifts a node that reads attention scores.
Status LiftScores(Tracer& tracer);

// Emits an RMS or layer norm over each `size` consecutive elements. `weight` and `bias` are indices
// of the node's inputs, and the bias may be absent.
Result<View> NormalizeView(Tracer& tracer, const View& x, int64_t size, size_t weight, size_t bias,
                           float epsilon, bool centered);

}  // namespace hearth
