// A node's operands and attributes, checked as an operator's builder asks for them.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "engine/base/result.h"
#include "engine/fused/cpu/operator.h"
#include "engine/kernels/weights.h"
#include "engine/package/description.h"

namespace hearth {

class Package;

struct Table {
  int rows;
  int columns;
  const float* plain;
};

// The size of a KV page, or an offset in it, for each KvType.
using PageBytes = std::array<size_t, kKvTypes>;

// Where each attention layer's keys and values lie in a KV page.
struct PageLayout {
  struct Layer {
    int heads;
    int head_size;
    PageBytes offset;

    size_t SlabOffset(KvType type, int head) const {
      return offset[static_cast<int>(type)] + head * SlabLayout{type, head_size}.bytes();
    }
  };

  Layer Add(int heads, int head_size) {
    const Layer layer = layers.emplace_back(Layer{heads, head_size, bytes});
    for (int type = 0; type < kKvTypes; ++type) {
      bytes[type] = layer.SlabOffset(static_cast<KvType>(type), heads);
    }
    return layer;
  }

  std::vector<Layer> layers;
  PageBytes bytes{};
};

// The state that the builders of one graph's operators share.
struct GraphContext {
  const GraphInfo& graph;
  std::span<const TensorInfo> tensors;
  const Package* package;                     // Null if the graph is only checked.
  std::span<const std::optional<Rows>> rows;  // For each value that is a row of floats.
  int context_length;

  // Filled in by the operators.
  int embedded_tokens = 0;  // The row count of the smallest table that token ids index.
  PageLayout pages;
  PageLayout cross_pages;
};

class NodeReader {
 public:
  NodeReader(const NodeInfo& node, GraphContext& context) : node_(node), context_(context) {}

  GraphContext& context() { return context_; }
  int inputs() const { return static_cast<int>(node_.inputs.size()); }
  int outputs() const { return static_cast<int>(node_.outputs.size()); }
  bool HasInput(int index) const { return index < inputs() && node_.inputs[index] != kNone; }
  bool IsConstant(int index) const;

  Result<Rows> Input(int index);
  Status Tokens(int index);
  Result<std::span<const float>> Floats(int index);
  Result<Weights> Matrix(int index);
  Result<Table> PlainMatrix(int index);

  Result<Rows> Output(int index);
  // An output that must have `width` columns, and the same row set as `like`.
  Result<Rows> Output(int index, const Rows& like, int width);

  Result<int> Int(std::string_view name, int lowest, int highest);
  Result<std::span<const int64_t>> Ints(std::string_view name);
  Result<float> Float(std::string_view name);
  Result<std::string_view> Text(std::string_view name);

  // Refuses a node with an operand or an attribute that the builder never asked for.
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

// The error that a builder returns when its operands do not fit together.
Failure Misshapen(std::string_view what);

using BuiltOperator = Result<std::unique_ptr<const Operator>>;

// An operator that needs no scratch memory is just a function of the step.
template <class Function>
BuiltOperator MakeOperator(Function function) {
  struct Wrapper final : Operator {
    explicit Wrapper(Function body) : body(std::move(body)) {}
    void Run(const Step& step) const override { body(step); }
    Function body;
  };
  return std::make_unique<Wrapper>(std::move(function));
}

}  // namespace hearth
