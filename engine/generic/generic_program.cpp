#include "engine/generic/generic_program.h"

#include <algorithm>

#include "engine/package/package.h"

namespace hearth {
namespace {

Failure Unsound(std::string_view what) {
  return Fail(ErrorCode::kBadFile, "the package is damaged: {}", what);
}

Status CheckFlow(const GraphInfo& graph) {
  std::vector<bool> made;
  made.reserve(graph.values.size());
  for (const ValueInfo& value : graph.values) made.push_back(value.tensor != kNone);
  for (const Port& port : graph.inputs) {
    if (made[port.value] || BitsOf(graph.values[port.value].type) == 0) {
      return Unsound("an input repeats, or has no type");
    }
    made[port.value] = true;
  }
  for (const NodeInfo& node : graph.nodes) {
    for (const int id : node.inputs) {
      if (id != kNone && !made[id]) return Unsound(Describe(node) + " reads a value too early");
    }
    for (const int id : node.outputs) {
      if (id == kNone) continue;
      if (made[id]) return Unsound(Describe(node) + " makes a value that exists");
      made[id] = true;
    }
  }
  for (const Port& port : graph.outputs) {
    if (!made[port.value]) return Unsound("nothing makes an output");
  }
  return {};
}

Result<Tensor> MapConstant(const ValueInfo& value, const Package& package) {
  const TensorInfo& tensor = package.description().tensors[value.tensor];
  if (tensor.panels) {
    return Tensor::Packed(tensor.shape,
                          std::make_shared<const Weights>(package.Matrix(value.tensor)));
  }
  if (HeldAs(value.type) != tensor.type) return Unsound("a constant has the wrong type");
  HEARTH_TRY(CheckShape(tensor.shape));
  return Tensor(value.type, tensor.shape, package.Data(value.tensor), nullptr);
}

}  // namespace

std::string Describe(const NodeInfo& node) {
  return fmt::format("node {} ({})", node.name, node.op);
}

Result<GenericProgram> GenericProgram::Build(const GraphInfo& graph, const OperatorSet& operators,
                                             Constants constants) {
  HEARTH_TRY(CheckFlow(graph));
  GenericProgram program{graph.values, graph.inputs, graph.outputs, {}, std::move(constants)};
  for (const NodeInfo& node : graph.nodes) {
    Result<CheckedNode> checked = operators.Check(node);
    if (!checked) return InContext(Describe(node), checked.error());
    program.instructions.push_back({std::move(*checked)});
  }
  std::vector<bool> needed(graph.values.size());
  for (const Port& port : graph.outputs) needed[port.value] = true;
  std::vector<bool> used = needed;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const NodeInfo& node = graph.nodes[index];
    Instruction& instruction = program.instructions[index];
    instruction.only_observed = std::none_of(node.outputs.begin(), node.outputs.end(),
                                             [&](int id) { return id != kNone && needed[id]; });
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const int id : *ids) {
        if (id == kNone) continue;
        if (!instruction.only_observed) needed[id] = true;
        if (!used[id]) instruction.last_used.push_back(id);
        used[id] = true;
      }
    }
  }
  program.read = std::move(used);
  return program;
}

Result<GenericProgram> GenericProgram::Build(const GraphInfo& graph, const OperatorSet& operators,
                                             const Package& package) {
  std::vector<Tensor> constants(graph.values.size());
  for (size_t id = 0; id < constants.size(); ++id) {
    const ValueInfo& value = graph.values[id];
    if (value.tensor == kNone) continue;
    HEARTH_ASSIGN(constants[id], MapConstant(value, package));
  }
  const auto constant = [constants = std::move(constants)](int id) -> Result<Tensor> {
    return constants[id];
  };
  HEARTH_ASSIGN(GenericProgram program, Build(graph, operators, constant));
  program.package = &package;
  return program;
}

}  // namespace hearth
