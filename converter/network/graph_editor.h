// Rebuilds a graph a node at a time, for passes that follow values through many kinds of node.
//
//   GraphEditor editor(graph);
//   return editor.Run([&](const Node& node) {
//     if (node.op != "Neg") return false;  // The node stays.
//     editor.Define(node.outputs[0], node, "Mul", {node.inputs[0], editor.AddFloats({-1})});
//     return true;
//   });
//
// Unlike with a Rewriter, a value keeps its id when another node makes it, and dead nodes are not
// its readers. So one run can fuse a whole chain, and still leave every value to an observer.
#pragma once

#include <deque>
#include <map>

#include "converter/graph/graph.h"
#include "engine/base/function_ref.h"

namespace hearth {

class GraphEditor {
 public:
  explicit GraphEditor(Graph& graph);

  // Visits the live nodes in order. `visit` returns whether it has defined the node's outputs.
  Status Run(FunctionRef<bool(const Node&)> visit);

  const Graph& graph() const { return graph_; }
  // The reference is valid until a value is added.
  Value& value(ValueId id) const { return graph_.values[id]; }
  // These return null for kNone. A producer is a node that has been kept or added.
  const Constant* ConstantOf(ValueId id) const;
  const Node* Producer(ValueId id) const;
  const Node* Producer(ValueId id, std::string_view op) const;
  // As the graph was when the run began.
  bool HasOneReader(ValueId id) const { return id < std::ssize(readers_) && readers_[id] == 1; }
  // 0 unless it is the same for all inputs.
  int RankOf(ValueId id) const;

  // Adding the same constant again gives the same value. A null one gives kNone.
  ValueId AddConstant(const std::shared_ptr<const Constant>& constant);
  ValueId AddFloats(std::vector<float> floats);
  ValueId AddInts(std::vector<int64_t> ints);
  ValueId AddCode(int code);
  // A nameless value with the shape of `like`.
  ValueId AddValue(ElementType type, ValueId like);

  void Add(Node node);
  // Adds a node that makes `output`, and is reported as `origin`. Returns `output`.
  ValueId Define(ValueId output, const Node& origin, std::string_view op,
                 std::vector<ValueId> inputs, Attributes attributes = {});
  // Later nodes read `replacement` in place of `output`.
  void Replace(ValueId output, const Node& origin, ValueId replacement);

 private:
  Graph& graph_;
  std::vector<bool> live_;
  std::vector<int> readers_;
  std::deque<Node> nodes_;
  std::map<ValueId, const Node*> producers_;
  std::map<ValueId, ValueId> replacements_;
  std::map<const Constant*, ValueId> constants_;
  std::map<int, ValueId> codes_;
};

}  // namespace hearth
