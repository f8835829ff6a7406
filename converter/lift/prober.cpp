#include "converter/lift/prober.h"

#include <algorithm>

#include "converter/passes/source_program.h"
#include "engine/base/memory.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

// Never written, so that a shape which a file merely claims takes no memory.
Result<Tensor> Zeros(ElementType type, const Shape& shape) {
  const uint64_t bytes = *StorageBytes(HeldAs(type), shape);
  HEARTH_ASSIGN(Buffer pages, Buffer::Allocate(std::max<uint64_t>(bytes, 1)));
  const auto owner = std::make_shared<const Buffer>(std::move(pages));
  return Tensor(type, shape, owner->data(), owner);
}

}  // namespace

Lifted<Prober> Prober::Create(const Graph& graph, const DecoderInputs& inputs,
                              const OperatorSet& operators, const OpContext& context) {
  Prober prober(graph, inputs, context);
  for (const ValueId id : graph.inputs) prober.data_[id] = inputs.IsData(id);
  for (const Node& node : graph.nodes) {
    Result<CheckedNode> checked = operators.Check(node);
    if (!checked) return Obstacle(node, checked.error().message);
    bool data = !checked->repeatable();
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      data = data || (checked->input(index).reads_elements && prober.IsData(node.inputs[index]));
    }
    for (const ValueId id : node.outputs) {
      if (id != kNone) prober.data_[id] = data;
    }
    prober.checked_.push_back(std::move(*checked));
  }
  return prober;
}

Result<Tensor> Prober::Source(ValueId id, Need need, ProbeStep step) {
  const Value& value = graph_.values[id];
  if (value.is_input) return inputs_.Feed(graph_, id, step, context_.memory);
  // Such a constant has no shape either.
  if (value.constant && value.constant->load_error && BitsOf(value.type) == 0)
    return Failure(*value.constant->load_error);
  if (need == Need::kShape) {
    return value.matrix ? AsPackedTensor(*value.matrix, false, context_)
                        : Tensor::ShapeOnly(value.type, value.constant->shape);
  }
  Tensor& known = constants_[id];
  if (known.present()) return known;
  if (value.matrix) {
    HEARTH_ASSIGN(known, AsPackedTensor(*value.matrix, true, context_));
  } else {
    // A check goes on without the weights.
    HEARTH_ASSIGN(known, value.constant->load_error ? Zeros(value.type, value.constant->shape)
                                                    : value.constant->ToTensor(context_.memory));
    known = known.WithType(value.type);
  }
  return known;
}

Lifted<Probe> Prober::Run(ProbeStep step, std::span<const ValueId> elements,
                          std::span<const ValueId> shapes) {
  std::vector<Need> needs(graph_.values.size()), node_needs(graph_.nodes.size());
  const auto ask = [&](ValueId id, Need need) {
    if (id != kNone) needs[id] = std::max(needs[id], data_[id] ? Need::kShape : need);
  };
  for (const ValueId id : shapes) ask(id, Need::kShape);
  for (const ValueId id : elements) ask(id, Need::kElements);
  for (size_t index = node_needs.size(); index-- > 0;) {
    const Node& node = graph_.nodes[index];
    for (const ValueId id : node.outputs) {
      if (id != kNone) node_needs[index] = std::max(node_needs[index], needs[id]);
    }
    for (size_t input = 0; input < node.inputs.size() && node_needs[index] != Need::kNothing;
         ++input) {
      const InputSpec& spec = checked_[index].input(input);
      const bool decides = spec.decides_shape || (input == 0 && IsBranching(node.op));
      ask(node.inputs[input], decides               ? Need::kElements
                              : spec.reads_elements ? node_needs[index]
                                                    : Need::kShape);
    }
  }

  Probe probe(graph_.values.size());
  for (ValueId id = 0; id < std::ssize(probe); ++id) {
    const Value& value = graph_.values[id];
    if (needs[id] == Need::kNothing || (!value.is_input && !value.constant && !value.matrix))
      continue;
    Result<Tensor> tensor = Source(id, needs[id], step);
    if (!tensor)
      return tl::unexpected(Problem{.stage = stage::kLift, .reason = tensor.error().message});
    probe[id] = std::move(*tensor);
  }
  for (size_t index = 0; index < node_needs.size(); ++index) {
    if (node_needs[index] == Need::kNothing) continue;
    const Node& node = graph_.nodes[index];
    std::vector<Tensor> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) operands.push_back(id == kNone ? Tensor() : probe[id]);
    const auto outputs =
        checked_[index].Call(context_, operands, node_needs[index] == Need::kShape);
    if (!outputs) return Obstacle(node, outputs.error().message);
    if (outputs->empty()) return Obstacle(node, "the shape of its output depends on the text");
    for (size_t output = 0; output < outputs->size(); ++output) {
      if (node.outputs[output] != kNone) probe[node.outputs[output]] = (*outputs)[output];
    }
  }
  return probe;
}

}  // namespace hearth
