// A node's operands and attributes, checked as an operator's reader asks for them.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "engine/base/result.h"
#include "engine/fused/plan/operation.h"
#include "engine/fused/plan/page_layout.h"
#include "engine/kernels/weights.h"
#include "engine/package/description.h"

namespace hearth {

class Package;

// The state that the readers of one graph's nodes share.
struct GraphContext {
  const GraphInfo& graph;
  std::span<const TensorInfo> tensors;
  const Package* package;                     // Null if the graph is only checked.
  std::span<const std::optional<Rows>> rows;  // For each value that is a row of floats.
  int context_length;

  // Filled in by the readers.
  int embedded_tokens = 0;  // The row count of the smallest table that token ids index.
  PageLayout pages;
  PageLayout window_pages;
  PageLayout cross_pages;
  int window = 0;  // The longest sliding window of the layers in `window_pages`.
  int short_context = 0;
  size_t state_floats = 0;
  size_t draft_floats = 0;  // What the operators with a state keep of each draft row.
  // By the ids of an attention's keys and values. Attentions that have the same share one layer.
  struct KvLayer {
    bool slides = true;  // Every attention that reads it has a sliding window.
    std::optional<PageLayout::Layer> placed;
  };
  std::map<std::pair<int, int>, KvLayer> kv_layers;

  // Each returns the offset of the new part, in floats: in a sequence's state, or in a draft's row.
  size_t TakeState(size_t floats) {
    return std::exchange(state_floats, state_floats + RoundUp(floats, kPanelRows));
  }
  size_t TakeDraftInput(const Rows& input) {
    return std::exchange(draft_floats, draft_floats + input.stride());
  }
};

class NodeReader {
 public:
  NodeReader(const NodeInfo& node, GraphContext& context) : node_(node), context_(context) {}

  GraphContext& context() { return context_; }
  const NodeInfo& info() const { return node_; }
  int inputs() const { return static_cast<int>(node_.inputs.size()); }
  int outputs() const { return static_cast<int>(node_.outputs.size()); }
  bool HasInput(int index) const { return index < inputs() && node_.inputs[index] != kNone; }
  bool IsConstant(int index) const;

  Result<Rows> Input(int index);
  Status Tokens(int index);
  Result<std::span<const float>> Floats(int index);
  Result<Weights> Matrix(int index);
  Result<plan::Table> PlainMatrix(int index);

  Result<Rows> Output(int index);
  // An output that must have `width` columns, and the same row set as `like`.
  Result<Rows> Output(int index, const Rows& like, int width);

  Result<int> Int(std::string_view name, int lowest, int highest);
  // For an attribute that may be absent, and is then `lowest`.
  Result<int> OptionalInt(std::string_view name, int lowest, int highest);
  Result<std::span<const int64_t>> Ints(std::string_view name);
  Result<float> Float(std::string_view name);
  Result<std::string_view> Text(std::string_view name);

  // Refuses a node with an operand or an attribute that was never asked for.
  Status CheckAllRead() const;

 private:
  int TensorOf(int index) const { return context_.graph.values[node_.inputs[index]].tensor; }
  Result<const TensorInfo*> Tensor(int index);
  template <class T>
  const T* Find(std::string_view name);

  const NodeInfo& node_;
  GraphContext& context_;
  std::set<int> read_inputs_;
  std::set<int> read_outputs_;
  std::set<std::string_view> read_attributes_;
};

// A matrix of a fused operator, with the node's MatrixAttributes applied.
Result<Weights> ReadMatrix(NodeReader& node, int input);

// Checks that a table of positions covers the context.
Result<plan::PositionTable> ReadPositionTable(NodeReader& node, int table_rows);

// The error that a reader returns when its operands do not fit together.
Failure Misshapen(std::string_view what);

using Checked = Result<plan::Operation>;

}  // namespace hearth
