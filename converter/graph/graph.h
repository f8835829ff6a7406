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
#include "engine/base/result.h"
#include "engine/package/description.h"

namespace hearth {

using ValueId = int;  // kNone for an operand that is left out.

// A value that is known to be `width` floats for each token, one token after another.
struct RowShape {
  int width = 0;
  int last = 0;          // The size of its last axis in the source, which divides `width`.
  int rank = 3;          // In the source.
  bool by_token = true;  // Whether its first two axes are exactly the batch and the sequence.
  bool sampled = false;  // Whether only the sampled rows have it.

  RowShape WithWidth(int new_width) const {
    return {new_width, new_width, rank, by_token, sampled};
  }
};

struct Value {
  std::string name;
  ElementType type = ElementType::kUndefined;  // Declared for the graph's inputs.
  bool is_input = false;
  std::shared_ptr<const Constant> constant;
  std::shared_ptr<const Matrix> matrix;
  std::optional<QuantizedFormat> format;  // What `matrix` is to be stored as; unset for float32.
  std::optional<RowShape> rows;
};

struct Node {
  std::string name;
  std::string source_op;  // What the user's file calls it, through every rewrite.
  std::string op;         // With its domain, if any: "com.microsoft.MatMulNBits".
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::string refusal;  // Why a rule that was meant for it could not rewrite it.

  ValueId Input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  ValueId Output(size_t index) const { return index < outputs.size() ? outputs[index] : kNone; }

  int64_t Int(std::string_view attribute, int64_t fallback) const;
  float Float(std::string_view attribute, float fallback) const;
  std::string_view Text(std::string_view attribute, std::string_view fallback) const;
  std::span<const int64_t> Ints(std::string_view attribute) const;
};

inline Attribute IntAttribute(int64_t value) { return std::vector{value}; }
inline Attribute FloatAttribute(float value) { return std::vector{value}; }

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Path> files;  // That it and its weights were read from.

  ValueId Add(Value value);
};

// Checks the order of the nodes and the sources of the values. Runs after every pass.
Status Verify(const Graph& graph);

// Removes the nodes that no output needs.
void RemoveDeadNodes(Graph& graph);

}  // namespace hearth
