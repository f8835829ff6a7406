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
  if (program.package != nullptr) HEARTH_TRY(program.package->VerifyWeights(*run.context_.threads));
  return run;
}

Result<Tensor> GenericRun::Read(int id) const {
  if (id == kNone) return Tensor();
  return program_->values[id].tensor != kNone ? program_->constants(id) : values_[id];
}

Status GenericRun::Step(const ValueObserver& observer) {
  const auto& [checked, last_used, only_observed, loop_start] = program_->instructions[next_++];
  if (observer || !only_observed) {
    HEARTH_ASSIGN(std::vector<Tensor> outputs, Call(checked));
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

Result<std::vector<Tensor>> GenericRun::Call(const CheckedNode& checked) const {
  const NodeInfo& node = checked.node();
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const int id : node.inputs) {
    HEARTH_ASSIGN(inputs.emplace_back(), Read(id));
  }
  Result<std::vector<Tensor>> outputs = checked.Call(context_, inputs);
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
