// The fused graph while it is being built, and the source's tensors as views of its rows.
//
// A view has a label for each element of a tensor, which names the token and the column that the
// element comes from. Operators that only move elements are run on the labels, so a split into
// heads costs nothing and needs no pattern, however the exporter wrote it.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

struct Label {
  // The token of an element that belongs to none, such as a convolution's result for the padding.
  // It may be moved and computed on alone, and must be cut off before anything needs it.
  static constexpr int kNoToken = 255;

  ValueId source;  // A value of the fused graph, or an input.
  int token;       // The index within the step; for a KV cache input, the position.
  int column;

  // Always positive, so that a negative code can stand for the negated element.
  int64_t Encode() const { return (int64_t{source} + 1) << 32 | int64_t{token} << 24 | column; }
  static Label Of(int64_t code) {
    code = code < 0 ? -code : code;
    return {static_cast<ValueId>((code >> 32) - 1), static_cast<int>(code >> 24 & 0xFF),
            static_cast<int>(code & 0xFFFFFF)};
  }
};

struct View {
  Tensor labels;  // int64
  // Multiplies every element. It is applied lazily, so that attention can absorb it in its scale.
  float factor = 1;

  std::span<const int64_t> codes() const {
    return {labels.data<int64_t>(), static_cast<size_t>(labels.size())};
  }
  // The token of each element.
  std::vector<int> Tokens() const;
};

// Returns a view of `shape` whose element i belongs to `tokens[i]`. Each token's elements, in
// order, are its row of `source`.
View ViewOf(ValueId source, const Shape& shape, std::span<const int> tokens);
// As ViewOf, where the index along `token_axis` is the token.
View ViewAlong(ValueId source, const Shape& shape, int token_axis);
// As ViewOf, where each of `tokens` has `width` consecutive elements.
View ViewOfRows(ValueId rows, const Shape& shape, const std::vector<int>& tokens, int width);

// Returns the token of each run of `size` consecutive elements. Fails if a run mixes tokens.
Result<std::vector<int>> TokensOfStretches(const View& x, int64_t size);

class RowGraph {
 public:
  // Copies the values of `source`, so that their ids stay valid.
  RowGraph(const Graph& source, int tokens);

  Graph& graph() { return graph_; }
  int Width(ValueId id) const { return graph_.values[id].rows->width; }

  // Sets the source node that nodes emitted from now on are attributed to.
  void SetOrigin(const Node& node) { origin_ = &node; }

  // Adds a node with one output, or reuses an identical node.
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs, int width,
               Attributes attributes = {});
  ValueId Vector(const std::vector<float>& elements);

  ValueId Table(const Tensor& floats);

  // Returns a value whose row for each token holds that token's elements of `view`, in order.
  Result<ValueId> Read(const View& view);

  // Emits a binary operator. The rows of `right` stay narrow where the operator can repeat them.
  Result<ValueId> EmitBinary(std::string_view op, ValueId left, const View& right);

 private:
  Result<std::vector<int64_t>> RowOf(const View& view) const;
  ValueId Pick(std::span<const int64_t> row, bool may_repeat);
  ValueId Scaled(ValueId rows, float factor);

  Graph graph_;
  int tokens_;
  const Node* origin_ = nullptr;
  std::map<std::tuple<std::string, std::vector<ValueId>, Attributes>, ValueId> emitted_;
  std::map<float, ValueId> scalars_;
};

}  // namespace hearth
