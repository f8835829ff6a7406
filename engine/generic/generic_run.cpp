#include "engine/generic/generic_run.h"

#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/package.h"
#include "engine/tensor/difference.h"
#include "engine/tensor/stored.h"

namespace hearth {
namespace {

Result<Tensor> FitInput(const ValueInfo& wanted, const Tensor& given, const OpContext& context) {
  const auto fits = [](int64_t size, int64_t actual) {
    return size == kOpenDimension || size == actual;
  };
  HEARTH_REQUIRE(!wanted.shape || std::equal(wanted.shape->begin(), wanted.shape->end(),
                                             given.shape().begin(), given.shape().end(), fits),
                 "the graph takes {}, not {}", Describe(wanted), Describe(given));
  if (given.type() == wanted.type) return given;
  if (given.type() == ElementType::kUint16 && wanted.type == ElementType::kBfloat16) {
    // Callers that lack the type pass its bits as integers.
    return FromStored(wanted.type, given.shape(), {given.data(), given.bytes()}, context.memory);
  }
  const NodeInfo no_node;
  HEARTH_ASSIGN(Tensor converted, Convert(OpCall(no_node, context, {}, false), given, wanted.type));
  HEARTH_REQUIRE(IsFloat(wanted.type) || Compare(converted, given).mismatches == 0,
                 "the graph takes {}, which cannot hold these {} values", Name(wanted.type),
                 Name(given.type()));
  return converted;
}

std::string ListInputs(const GenericProgram& program) {
  std::string list;
  for (const Port& port : program.inputs) {
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", port.name,
                        Describe(program.values[port.value]));
  }
  return list.empty() ? "none" : list;
}

}  // namespace

std::string Describe(const ValueInfo& value) {
  if (!value.shape) return Name(value.type);
  std::string sizes;
  for (const int64_t size : *value.shape) {
    sizes += (sizes.empty() ? "" : ", ") + (size == kOpenDimension ? "?" : std::to_string(size));
  }
  return fmt::format("{} [{}]", Name(value.type), sizes);
}

Result<GenericRun> GenericRun::Start(const GenericProgram& program, OpContext context,
                                     std::span<const NamedTensor> inputs) {
  GenericRun run(program, std::move(context));
  for (const NamedTensor& input : inputs) {
    const auto port = std::find_if(program.inputs.begin(), program.inputs.end(),
                                   [&](const Port& each) { return each.name == input.name; });
    HEARTH_REQUIRE(port != program.inputs.end(), "the graph has no input {}; it takes {}",
                   input.name, ListInputs(program));
    if (!program.read[port->value]) continue;
    HEARTH_REQUIRE(!run.values_[port->value].present(), "input {} is given twice", input.name);
    Result<Tensor> fitted = FitInput(program.values[port->value], input.tensor, run.context_);
    if (!fitted) return InContext("input " + input.name, fitted.error());
    run.values_[port->value] = std::move(*fitted);
  }
  for (const Port& port : program.inputs) {
    HEARTH_REQUIRE(run.values_[port.value].present() || !program.read[port.value],
                   "input {} is missing; the graph takes {}", port.name, ListInputs(program));
  }
  if (program.package == nullptr) return run;
  HEARTH_TRY(program.package->VerifyWeights(*run.context_.threads));
  run.context_.package = program.package;
  run.TakeArena();
  return run;
}

// If the block does not fit, the run goes on until a node's tensor does not, and names that node.
void GenericRun::TakeArena() {
  auto& [once, plan] = *program_->planned;
  std::call_once(once, [this] { program_->planned->plan = PlanArena(*program_, context_); });
  if (plan.bytes == 0) return;
  const auto block =
      context_.memory.Allocate(ElementType::kUint8, {static_cast<int64_t>(plan.bytes)});
  if (block) arena_ = std::make_unique<TensorArena>(plan, *block);
  context_.arena = arena_.get();
}

Result<Tensor> GenericRun::Read(int id) const {
  if (id == kNone) return Tensor();
  return program_->values[id].tensor != kNone ? program_->constants(id) : values_[id];
}

Status GenericRun::Step(const ValueObserver& observer) {
  if (arena_) arena_->Enter(next_);
  const GenericProgram::Instruction& instruction = program_->instructions[next_++];
  const auto& [checked, last_used, only_observed, loop_start] = instruction;
  if (observer || !only_observed) {
    HEARTH_ASSIGN(std::vector<Tensor> outputs, Call(instruction));
    if (loop_start && outputs[loop::kRuns].present() && outputs[loop::kRuns].Int() != 0) {
      if (++repeats_ > kMaxLoopRepeats) {
        return Fail(ErrorCode::kResourceExhausted,
                    "{}: the graph's loops pass the limit of {} iterations",
                    Describe(checked.node()), kMaxLoopRepeats);
      }
      next_ = *loop_start + 1;
      return Keep(program_->instructions[*loop_start].node.node(), outputs, observer);
    }
    HEARTH_TRY(Keep(checked.node(), outputs, observer));
  }
  for (const int id : last_used) values_[id] = {};
  return {};
}

Result<std::vector<Tensor>> GenericRun::Call(const GenericProgram::Instruction& instruction) {
  const NodeInfo& node = instruction.node.node();
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const int id : node.inputs) {
    HEARTH_ASSIGN(inputs.emplace_back(), Read(id));
  }
  // The operator may overwrite an input that only `inputs` still holds.
  if (!instruction.loop_start) {
    for (const int id : instruction.last_used) values_[id] = {};
  }
  Result<std::vector<Tensor>> outputs = instruction.node.Call(context_, inputs);
  if (outputs) return outputs;
  HEARTH_TRY(CheckPackage());  // Its damage would be the real cause.
  return InContext(Describe(node), outputs.error());
}

Status GenericRun::Keep(const NodeInfo& node, std::span<Tensor> outputs,
                        const ValueObserver& observer) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const int id = node.outputs[index];
    if (id == kNone) continue;
    const Tensor& value = values_[id] = std::move(outputs[index]);
    elements_made_ += value.size();
    if (!observer || !value.present() || value.sequence() != nullptr) continue;
    HEARTH_TRY(observer(node, program_->values[id].name, value));
  }
  return {};
}

Status GenericRun::CheckPackage() const {
  return program_->package != nullptr ? program_->package->CheckIntact() : Status();
}

Result<std::vector<NamedTensor>> GenericRun::Outputs() const {
  HEARTH_TRY(CheckPackage());
  std::vector<NamedTensor> outputs;
  for (const Port& port : program_->outputs) {
    HEARTH_ASSIGN(Tensor tensor, Read(port.value));
    if (!tensor.present() || tensor.weights() != nullptr || tensor.sequence() != nullptr) {
      return Fail(ErrorCode::kBadFile, "the graph did not make its output {}", port.name);
    }
    outputs.push_back({port.name, std::move(tensor)});
  }
  return outputs;
}

Result<std::vector<NamedTensor>> RunGenericProgram(const GenericProgram& program,
                                                   const OpContext& context,
                                                   std::span<const NamedTensor> inputs,
                                                   const ValueObserver& observer) {
  HEARTH_ASSIGN(GenericRun run, GenericRun::Start(program, context, inputs));
  while (!run.done()) HEARTH_TRY(run.Step(observer));
  return run.Outputs();
}

}  // namespace hearth
