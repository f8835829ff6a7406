// The lifted graph as it is built, and the source's tensors as views of its rows.
//
// A view has a label for each element of a tensor, which says which column of which token's row it
// is. Operators that only move elements are run on the labels, so however an exporter spells a
// split into heads, it costs nothing and needs no pattern.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

struct Label {
  ValueId source;  // Rows of the lifted graph, or an input.
  int token;       // Within the step; for a past, the position.
  int column;

  // Above zero, so that its negative stands for the negated element.
  int64_t Encode() const { return (int64_t{source} + 1) << 32 | int64_t{token} << 24 | column; }
  static Label Of(int64_t code) {
    code = code < 0 ? -code : code;
    return {static_cast<ValueId>((code >> 32) - 1), static_cast<int>(code >> 24 & 0xFF),
            static_cast<int>(code & 0xFFFFFF)};
  }
};

struct View {
  Tensor labels;     // int64
  float factor = 1;  // Of all the elements. It waits, so that attention can take it as its scale.

  std::span<const int64_t> codes() const {
    return {labels.data<int64_t>(), static_cast<size_t>(labels.size())};
  }
  // The token of each element.
  std::vector<int> Tokens() const;
};

// A tensor of `shape` whose elements belong to `tokens`, each token's being its row of `source`.
View ViewOf(ValueId source, const Shape& shape, std::span<const int> tokens);
// Likewise, where one axis counts the tokens.
View ViewAlong(ValueId source, const Shape& shape, int token_axis);
// Likewise, where `rows` has `width` values for each of `tokens`.
View ViewOfRows(ValueId rows, const Shape& shape, const std::vector<int>& tokens, int width);

// The token of each stretch of `size` elements, which must have only one.
Result<std::vector<int>> TokensOfStretches(const View& x, int64_t size);

class RowGraph {
 public:
  // It keeps the values of `source`, and so their ids.
  RowGraph(const Graph& source, int tokens);

  Graph& graph() { return graph_; }
  int Width(ValueId id) const { return graph_.values[id].rows->width; }

  // The nodes that are emitted from now on come from this one.
  void SetOrigin(const Node& node) { origin_ = &node; }

  // Adds a node with one output, unless it has an equal one.
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs, int width,
               Attributes attributes = {});
  ValueId Vector(const std::vector<float>& elements);

  // The rows that hold each token's elements of `view`, in order. With `may_repeat`, they may be
  // narrower, if repeating them gives that.
  Result<ValueId> Read(const View& view, bool may_repeat = false);

 private:
  Result<std::vector<int64_t>> RowOf(const View& view) const;
  ValueId Pick(std::span<const int64_t> row, bool may_repeat);

  Graph graph_;
  int tokens_;
  const Node* origin_ = nullptr;
  std::map<std::tuple<std::string, std::vector<ValueId>, Attributes>, ValueId> emitted_;
  std::map<float, ValueId> scalars_;
};

}  // namespace hearth
