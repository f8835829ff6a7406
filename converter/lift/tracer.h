// One walk over a decoder, for a small step, that rewrites each node on the text as operators on
// rows. What it cannot know from that step alone it leaves as questions for positions.h.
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
  bool causal = false;  // By an attribute, as is the window.
  int64_t window = 0;
  ValueId keys = kNone;  // A value whose `keys_axis` counts the keys, unless all are kept.
  int keys_axis = -1;
};

// Attention between its two products. Heads are labelled as [head, position, size].
struct Scores {
  Tensor queries, keys;
  float scale = 1;
  std::optional<float> cap;  // After a Tanh: what the scores have been multiplied by since.
  Visibility visibility;
  ValueId sinks = kNone;
  bool normalized = false;
  bool tested = false;  // It stands for IsNaN of the weights, which never holds.
};

struct DeferredChecks {
  struct Table {
    const Node* reader;
    ValueId source;
    int token_axis;
    ValueId constant;  // To be given a row for each position.
  };
  struct SlidingWindow {
    const Node* reader;
    Visibility visibility;
    ValueId attended;
  };
  std::vector<Table> tables;
  std::vector<SlidingWindow> windows;
  std::map<ValueId, Tensor> assumed;  // Values that were taken as constants.
  std::set<ValueId> positions;        // Values that were taken as the tokens' positions.
  std::map<ValueId, int> lengths;     // Values that were taken as the total length, less so many.
};

// One for each token, or just the first.
bool HoldsPositions(const Tensor& x, ProbeStep step);
inline bool HoldsLength(const Tensor& x, ProbeStep step, int less) {
  return x.size() == 1 && x.Int() == step.total() - less;
}

class Tracer {
 public:
  // `other` is the probe of a step with another length and past.
  Tracer(const Prober& prober, ProbeStep step, const Probe& probe, const Probe& other);

  // Gives what stood in the way. Without that, the graph is lifted but for the questions.
  std::vector<Problem> Run();
  Graph& graph() { return rows_.graph(); }
  const DeferredChecks& checks() const { return checks_; }

  // ---- For the functions that lift a node.

  const Node& node() const { return *node_; }
  const CheckedNode& checked() const { return *checked_; }
  const Prober& prober() const { return prober_; }
  ProbeStep step() const { return step_; }
  RowGraph& rows() { return rows_; }
  // For working on labels.
  const OpCall& call() const { return call_; }

  bool Has(size_t input) const { return node().Input(input) != kNone; }
  bool IsData(size_t input) const { return prober_.IsData(node().Input(input)); }
  // Hollow for data.
  const Tensor& Probed(size_t input) const;
  const Shape& OutputShape() const;

  Result<View> ViewAt(size_t input) const;
  const Scores* ScoresAt(size_t input) const;

  // Of an input that does not depend on the text: the axis that counts the step's tokens, if any.
  std::optional<int> TokenAxis(size_t input) const;
  // Without such an axis, it is taken as a constant.
  Result<Tensor> ConstantAt(size_t input);
  // With one, it becomes a constant with a row for each position.
  Result<ValueId> TableAt(size_t input);
  // For one that is such a table already.
  Result<ValueId> WholeTableAt(size_t input);

  // Refuses an input that is not the positions of the step's tokens.
  Status TakeAsPositions(size_t input);
  // Likewise for one that is not the length of the past and the step, less `less`.
  Status TakeAsLength(size_t input, int less = 0);

  void Ask(Visibility visibility, ValueId attended);
  Status Give(View view, size_t output = 0);
  Status Give(Scores scores);

 private:
  void Visit(size_t index);
  void GoOnWithout();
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
  std::vector<bool> lost_;  // Values that come from an obstacle.
  DeferredChecks checks_;
  std::vector<Problem> obstacles_;
};

using LiftFunction = Status (*)(Tracer&);
using LiftTable = std::span<const std::pair<std::string_view, LiftFunction>>;

LiftTable RowwiseLifts();
LiftTable AttentionLifts();
LiftTable RoutingLifts();
// For a node that reads scores.
Status LiftScores(Tracer& tracer);

// An RMS or layer norm of each `size` consecutive elements. `bias` may be absent.
Result<View> NormalizeView(Tracer& tracer, const View& x, int64_t size, size_t weight, size_t bias,
                           float epsilon, bool centered);

}  // namespace hearth
