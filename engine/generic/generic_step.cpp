#include "engine/generic/generic_step.h"

#include <algorithm>

#include "engine/generic/generic_run.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/generic/token_inputs.h"

namespace hearth {
namespace {

// An open batch axis gets size 1, and the other open axes start empty.
Shape FirstStateShape(const ValueInfo& input) {
  Shape shape = input.shape.value_or(Shape(4, kOpenDimension));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kOpenDimension) shape[axis] = axis == 0 ? 1 : 0;
  }
  return shape;
}

Result<Tensor> Feed(const OpCall& call, Role role, const ValueInfo& input,
                    std::span<const TokenId> tokens, int64_t past) {
  if (role == Role::kState) return Filled(call, ElementType::kFloat32, FirstStateShape(input), 0);
  const int64_t count = std::ssize(tokens);
  Shape shape = input.shape.value_or(Shape(2, kOpenDimension));
  if (!shape.empty() && shape.back() == kOpenDimension) {
    shape.back() = role == Role::kMask ? past + count : count;
  }
  std::replace(shape.begin(), shape.end(), kOpenDimension, int64_t{1});
  HEARTH_ASSIGN(Tensor tensor, call.New(ElementType::kInt64, shape));
  HEARTH_REQUIRE(role != Role::kTokens || tensor.size() == count, "input {} has a fixed length",
                 input.name);
  FillTokenInput(role, tokens, past, std::span(tensor.data<int64_t>(), tensor.size()));
  return tensor;
}

}  // namespace

Result<GenericStep> RunGenericStep(const GenericProgram& program, const OpContext& context,
                                   std::span<const TokenId> tokens, int64_t past,
                                   std::span<const Tensor> states) {
  const NodeInfo no_node;
  const OpCall call(no_node, context, {}, false);
  std::vector<NamedTensor> inputs;
  for (const Port& port : program.inputs) {
    if (port.role == Role::kState && !states.empty()) {
      inputs.push_back({port.name, states.front()});
      states = states.subspan(1);
    } else if (port.role != Role::kNamed) {
      HEARTH_ASSIGN(Tensor fed, Feed(call, port.role, program.values[port.value], tokens, past));
      inputs.push_back({port.name, std::move(fed)});
    }
  }
  HEARTH_ASSIGN(const std::vector<NamedTensor> outputs,
                RunGenericProgram(program, context, inputs));
  GenericStep step;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Role role = program.outputs[index].role;
    if (role == Role::kNamed) continue;
    Tensor& floats = role == Role::kLogits ? step.logits : step.states.emplace_back();
    HEARTH_ASSIGN(floats, Convert(call, outputs[index].tensor, ElementType::kFloat32));
  }
  HEARTH_REQUIRE(step.logits.rank() > 0 && step.logits.size() > 0, "the graph gave no logits");
  HEARTH_ASSIGN(step.logits, Reshape(step.logits, {-1, step.logits.dim(-1)}));
  return step;
}

bool TakesOneToken(const GenericProgram& program) {
  const auto& shape = program.values[ValueOf(program.inputs, Role::kTokens)].shape;
  return shape && (shape->empty() || shape->back() == 1);
}

}  // namespace hearth
