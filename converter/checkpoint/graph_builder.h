// Writes a graph of ONNX's operators over a checkpoint's tensors, with the names that exporters
// use.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "converter/checkpoint/architecture.h"
#include "converter/checkpoint/tensors.h"
#include "converter/graph/graph.h"

namespace hearth::checkpoint {

// A module of the PyTorch model, which names both its tensors and its nodes.
struct Module {
  std::string tensors;  // Such as "model.layers.0.self_attn.".
  std::string nodes;    // Such as "/model/layers.0/self_attn/".

  // `path` has dots between its parts, such as "layers.0.self_attn".
  Module operator/(std::string_view path) const;
};

class GraphBuilder {
 public:
  explicit GraphBuilder(Tensors& tensors) : tensors_(tensors) {}

  Tensors& tensors() { return tensors_; }
  Graph Finish() &&;

  // An open dimension is the batch on the first axis, and is called `length` on any other.
  ValueId Input(std::string name, ElementType type, Shape shape, std::string_view length);
  void Output(std::string name, ValueId value);

  // The module's tensor `name`, still in its file. Taking it again gives the same value.
  ValueId Weight(const Module& module, std::string_view name, const Shape& shape);
  // A copy of a vector, with `change` applied to each element.
  ValueId ChangedWeight(const Module& module, std::string_view name, int size,
                        const std::function<float(float)>& change);
  ValueId Floats(Shape shape, std::vector<float> elements);
  ValueId Float(double value) { return Floats({}, {static_cast<float>(value)}); }
  ValueId Ints(std::vector<int64_t> elements);
  ValueId Int(int64_t value);

  // `op` has its domain, if any. Emit is for a node with one output.
  std::vector<ValueId> EmitSeveral(const Module& module, std::string_view op,
                                   std::vector<ValueId> inputs, size_t outputs,
                                   Attributes attributes = {});
  ValueId Emit(const Module& module, std::string_view op, std::vector<ValueId> inputs,
               Attributes attributes = {});

  // The blocks that decoders and encoders share. They work on [batch, token, width].
  ValueId Embed(const Module& module, ValueId ids, int rows, int width);
  ValueId Product(const Module& module, ValueId x, ValueId weights);
  ValueId Linear(const Module& module, ValueId x, int inputs, int outputs, bool has_bias);
  ValueId Activate(const Module& module, ValueId x, ActivationKind kind);
  std::vector<ValueId> Split(const Module& module, ValueId x, std::vector<int64_t> widths);
  // The size of the second axis of `x`.
  ValueId Length(const Module& module, ValueId x);

 private:
  ValueId AddConstant(Constant constant);

  Tensors& tensors_;
  Graph graph_;
  std::map<std::string, ValueId> weights_;
  std::map<std::string, int> name_counts_;
};

}  // namespace hearth::checkpoint
