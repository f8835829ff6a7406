// The converter's form of a model, from import to packaging. Nodes stand in an order in which they
// can run, and each value has one source.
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

using ValueId = int;  // kNone for an operand that is left out.

// A value of the fused path: `width` floats for each token.
struct RowShape {
  int width = 0;
  bool sampled = false;  // Whether only the sampled rows have it.
};

struct Value {
  std::string name;
  // Declared for inputs and constants. For the rest, as inferred with sample inputs, if they can
  // be.
  ElementType type = ElementType::kUndefined;
  std::optional<Shape> shape;
  bool fixed_rank = false;  // Whether an inferred shape has as many axes for every input.
  std::vector<std::string> axis_names;  // Of an input. Open axes of one name have one size.
  bool is_input = false;
  std::shared_ptr<const Constant> constant;
  std::shared_ptr<const Matrix> matrix;
  std::optional<QuantizedFormat> format;  // What `matrix` is to be stored as; unset for float32.
  std::optional<RowShape> rows;
};

struct Node : NodeInfo {
  std::string source_op;  // What the user's file calls it, through every rewrite.
  int origin = kNone;     // Which of the user's nodes it comes from.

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
  int source_nodes = 0;     // The user's, with those of branches and of each call of a function.
  std::vector<Path> files;  // That it and its weights were read from.

  ValueId Add(Value value);
};

struct NamedGraph {
  std::string name;
  Graph graph;
};

// Keeps their order wherever that can run.
Status SortNodes(Graph& graph);

// Checks the order of the nodes and the sources of the values. Runs after every pass.
Status Verify(const Graph& graph);

// For each node, whether an output needs it.
std::vector<bool> LiveNodes(const Graph& graph);

// For each value, the node that makes it, or null.
std::vector<const Node*> Producers(const Graph& graph);

// Removes the nodes that no output needs.
void RemoveDeadNodes(Graph& graph);

}  // namespace hearth
