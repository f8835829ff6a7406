#include "engine/generic/generic_program.h"

#include <algorithm>

#include "engine/generic/ops/op_tables.h"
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

// Pairs the ends of each loop. A value that a loop reads from outside must last through all its
// iterations, so its last use moves to the loop's end.
Status LinkLoops(GenericProgram& program) {
  struct OpenLoop {
    size_t start;
    std::vector<int> outer_values;
  };
  std::vector<OpenLoop> open;
  std::vector<size_t> made_after(program.values.size());  // How many instructions.
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    GenericProgram::Instruction& instruction = program.instructions[index];
    const NodeInfo& node = instruction.node.node();
    for (const int id : node.outputs) {
      if (id != kNone) made_after[id] = index + 1;
    }
    std::erase_if(instruction.last_used, [&](int id) {
      const auto outermost = std::ranges::lower_bound(open, made_after[id], {}, &OpenLoop::start);
      if (outermost != open.end()) outermost->outer_values.push_back(id);
      return outermost != open.end();
    });
    if (node.op == op::kWhile) open.push_back({index});
    if (node.op != op::kRepeat) continue;
    const NodeInfo* first =
        open.empty() ? nullptr : &program.instructions[open.back().start].node.node();
    if (first == nullptr || node.Input(loop::kEndingIteration) != first->Output(loop::kIteration) ||
        node.outputs.size() != first->outputs.size() || node.outputs.size() < loop::kStates) {
      return Fail(ErrorCode::kBadFile, "{} overlaps another loop; sort the graph's nodes",
                  Describe(node));
    }
    instruction.loop_start = open.back().start;
    std::ranges::copy(open.back().outer_values, std::back_inserter(instruction.last_used));
    open.pop_back();
  }
  return {};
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
  HEARTH_TRY(LinkLoops(program));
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
