// A node that has been checked against its operator's OpSpec, and so can be called.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/generic/ops/op_call.h"

namespace hearth {

struct Operation {
  const OpSpec* spec;
  std::function<Status(OpCall&)> run;
};

// One word of OpSpec::inputs.
struct InputSpec {
  char types;
  bool optional;
  bool decides_shape;
  bool reads_elements;
};

// Refuses an attribute, or a value of one, that `spec` does not list. See OpSpec::attributes.
Status CheckAttributes(const NodeInfo& node, std::string_view spec);

class CheckedNode {
 public:
  static Result<CheckedNode> Of(const NodeInfo& node, const Operation& operation);

  const NodeInfo& node() const { return node_; }
  const InputSpec& input(size_t index) const { return inputs_[index]; }
  bool repeatable() const { return operation_.spec->repeatable; }

  // Whether the node is in a branch that is not taken: one of its named inputs is not present.
  bool IsSkipped(std::span<const Tensor> inputs) const;

  // Takes a tensor for each input of the node, and returns one for each output. The call is dry (it
  // computes only shapes) if it reads a shape-only tensor or `shapes_only` is set. Returns no
  // tensors if the outputs' shapes depend on elements that are not available.
  Result<std::vector<Tensor>> Call(const OpContext& context, std::span<const Tensor> inputs,
                                   bool shapes_only = false) const;

 private:
  CheckedNode(NodeInfo node, Operation operation, std::vector<InputSpec> inputs)
      : node_(std::move(node)), operation_(std::move(operation)), inputs_(std::move(inputs)) {}

  Status CheckTypes(std::span<const Tensor> inputs) const;

  NodeInfo node_;
  Operation operation_;
  std::vector<InputSpec> inputs_;
};

}  // namespace hearth
