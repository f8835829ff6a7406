// Follows open sizes through a graph, to tell which are equal for every input.
//
//   SymbolicShapes shapes(graph);
//   for (const Node& node : graph.nodes) shapes.Visit(node);
//
// An operator that it has no rule for gives sizes that equal no others.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

// A number, or else the size that some open sizes broadcast to.
struct Size {
  int64_t number = 0;
  std::set<int> symbols;

  bool is_number() const { return symbols.empty(); }
  auto operator<=>(const Size&) const = default;  // NOLINT(modernize-use-nullptr)
};

using Sizes = std::vector<Size>;

class SymbolicShapes {
 public:
  explicit SymbolicShapes(const Graph& graph);

  // Call in the nodes' order.
  void Visit(const Node& node);

  // Unset if even the rank is unknown.
  std::optional<Sizes> ShapeOf(ValueId id) const;
  // For a short int64 vector or scalar that is made of sizes and constants.
  std::optional<Sizes> ElementsOf(ValueId id) const;

 private:
  Size NewSize() { return {0, {symbols_++}}; }
  void SetShape(ValueId id, Sizes shape);
  std::optional<Shape> NumbersOf(const Node& node, std::string_view attribute, size_t input) const;
  std::optional<Sizes> InferShape(const Node& node);
  std::optional<Sizes> InferElements(const Node& node) const;
  std::optional<Sizes> Joined(const Node& node, Sizes first) const;
  std::optional<Sizes> Sliced(const Node& node, const Sizes& elements) const;
  std::optional<Sizes> Reshaped(const Node& node);
  Size Remaining(const std::optional<Sizes>& from, Sizes others);

  const Graph& graph_;
  int symbols_ = 0;
  std::map<ValueId, Sizes> shapes_, elements_;
  std::map<ValueId, std::set<int>> factors_;  // A value is empty if one of these symbols is zero.
  std::map<std::pair<Sizes, Sizes>, Size> quotients_;
};

}  // namespace hearth
