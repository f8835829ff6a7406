#include "converter/lift/decoder_inputs.h"

#include <numeric>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "engine/ops/onnx/op_call.h"

namespace hearth {

Result<DecoderInputs> DecoderInputs::Find(const Graph& graph) {
  DecoderInputs found;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    Role& role = found.roles_[id];
    if (IsFloat(input.type)) {
      if (input.shape && input.shape->size() > 2 && input.shape->end()[-2] == kOpenDimension)
        role = Role::kPast;
      continue;
    }
    const InputUses uses = UsesOf(graph, id);
    if (uses.mask) {
      role = Role::kMask;
    } else if (uses.positions) {
      role = Role::kPositions;
    } else if (uses.keeps_logits) {
      role = Role::kZero;
    } else if (uses.table_rows > 0 && found.tokens_ == kNone) {
      role = Role::kTokens;
      found.tokens_ = id;
    }
  }
  for (const KvState& state : FindKvState(graph)) {
    // Its head size may be a symbol, and no shape that is probed depends on it.
    if (state.node->op == "com.microsoft.GroupQueryAttention")
      found.roles_[state.past] = Role::kUnreadPast;
  }
  for (const auto& [id, role] : found.roles_)
    found.has_past_ |= role == Role::kPast || role == Role::kUnreadPast;
  HEARTH_REQUIRE(found.tokens_ != kNone, "no input of the graph is token ids that index a table");
  return found;
}

bool DecoderInputs::IsData(ValueId id) const {
  const auto found = roles_.find(id);
  return found != roles_.end() && (found->second == Role::kTokens || found->second == Role::kPast ||
                                   found->second == Role::kUnreadPast);
}

Result<Tensor> DecoderInputs::Feed(const Graph& graph, ValueId id, ProbeStep step,
                                   const TensorMemory& memory) const {
  const Value& input = graph.values[id];
  const Role role = roles_.at(id);
  Shape shape = input.shape.value_or(Shape(role == Role::kUnreadPast ? 4 : 2, kOpenDimension));
  HEARTH_REQUIRE(role != Role::kUnknown && (IsFloat(input.type) || shape.size() <= 2),
                 "input {} is not the tokens, a padding mask, positions or a past", input.name);
  if (role == Role::kUnreadPast) return Tensor::Hollow(input.type, {1, 1, 0, 1});
  if (role != Role::kZero) {
    HEARTH_REQUIRE(!shape.empty(), "input {} is a scalar", input.name);
    int64_t& length = shape.end()[role == Role::kPast ? -2 : -1];
    HEARTH_REQUIRE(length == kOpenDimension, "input {} has a fixed length", input.name);
    length = role == Role::kPast ? step.past : role == Role::kMask ? step.total() : step.tokens;
  }
  std::replace(shape.begin(), shape.end(), kOpenDimension, int64_t{1});
  HEARTH_TRY(CheckShape(shape));
  if (IsData(id)) return Tensor::Hollow(input.type, shape);
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(input.type, shape));
  VisitHeld(input.type, [&]<class T>(T) {
    for (int64_t at = 0; at < tensor.size(); ++at) {
      tensor.data<T>()[at] = static_cast<T>(role == Role::kPositions ? step.past + at
                                            : role == Role::kMask    ? 1
                                                                     : 0);
    }
  });
  return tensor;
}

void ChooseCachedBranch(Graph& graph) {
  std::erase_if(graph.inputs, [&](ValueId id) {
    Value& input = graph.values[id];
    if (!ChoosesCachedBranch(input)) return false;
    input.is_input = false;
    input.constant = std::make_shared<const Constant>(
        Constant::Of(input.type, *input.shape, std::vector<uint8_t>{1}));
    return true;
  });
}

}  // namespace hearth
