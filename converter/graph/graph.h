// The converter's intermediate form of a model, from import to packaging. Nodes are in topological
// order, and each value is defined once.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converter/graph/constant.h"
#include "converter/graph/matrix.h"
#include "converter/graph/problem.h"
#include "engine/base/result.h"
#include "engine/package/description.h"

namespace hearth {

using ValueId = int;  // kNone for an omitted operand.

// A value of the fused path: `width` floats for each token.
struct RowShape {
  int width = 0;
  bool sampled = false;  // Whether it is computed only for the sampled rows.
};

struct Value {
  std::string name;
  // Declared for inputs and constants. For other values, inferred from sample inputs where
  // possible.
  ElementType type = ElementType::kUndefined;
  std::optional<Shape> shape;
  bool fixed_rank = false;  // Whether the inferred rank is the same for all inputs.
  // For an input. Open axes with the same name have the same size.
  std::vector<std::string> axis_names;
  // For a picture or a recording: its shape, with sizes for the open axes that the graph can take.
  Shape guessed_shape;
  bool is_input = false;
  std::shared_ptr<const Constant> constant;
  std::shared_ptr<const Matrix> matrix;
  std::optional<QuantizedFormat> format;  // The format to store `matrix` in; unset for float32.
  std::optional<RowShape> rows;
};

struct Node : NodeInfo {
  std::string source_op;  // The operator's name in the user's file, kept through every rewrite.
  int origin = kNone;     // The index of the user's node that this node comes from.

  Problem ProblemAt(std::string_view stage, std::string reason) const {
    return {name, source_op, stage, std::move(reason), origin};
  }
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::string> output_names;
  // How many nodes the user's file has, counting those in branches and in each call of a function.
  int source_nodes = 0;
  std::vector<Path> files;  // The files that the graph and its weights were read from.

  ValueId Add(Value value);
};

struct NamedGraph {
  std::string name;
  Graph graph;
};

// Sorts the nodes topologically, keeping their order where it is valid, and each loop together.
Status SortNodes(Graph& graph);

// Checks that each value is defined once, before it is read. Runs after every pass.
Status Verify(const Graph& graph);

// For each node, whether an output needs it.
std::vector<bool> LiveNodes(const Graph& graph);

// For each value, the node that produces it, or null.
std::vector<const Node*> Producers(const Graph& graph);

// Removes the nodes that no output needs.
void RemoveDeadNodes(Graph& graph);

}  // namespace hearth
