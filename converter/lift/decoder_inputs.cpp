#include "converter/lift/decoder_inputs.h"

#include <numeric>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "engine/generic/ops/op_call.h"

namespace hearth {
namespace {

// The state that `output` is the next value of, or kNone.
ValueId StateBehind(std::span<const Node* const> producers, ValueId output) {
  constexpr size_t kStateInput = 3;
  const Node* node = producers[output];
  if (node == nullptr) return kNone;
  if (KeepsState(*node)) return node->Output(1) == output ? node->Input(kStateInput) : kNone;
  // A convolution that is spelled out joins its state to the tokens, and cuts the next one from
  // that.
  const bool cuts = node->op == "Slice" || node->op == "Gather" || node->op == "Split";
  const Node* joined = cuts && node->Input(0) != kNone ? producers[node->inputs[0]] : nullptr;
  return joined != nullptr && joined->op == "Concat" ? joined->Input(0) : kNone;
}

}  // namespace

Result<DecoderInputs> DecoderInputs::Find(const Graph& graph, ValueId encoder_output) {
  DecoderInputs found;
  const std::vector<const Node*> producers = Producers(graph);
  for (const ValueId id : graph.outputs) found.passed_on_.insert(StateBehind(producers, id));
  for (const KvState& state : FindKvState(graph)) {
    // The cache's head size may be symbolic, and no probed shape depends on it.
    if (state.node->op == "com.microsoft.GroupQueryAttention")
      found.unread_pasts_.insert(state.past);
  }
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    Role role = id == encoder_output ? Role::kEncoderOutput : RoleOf(graph, id);
    const bool grows =
        input.shape && input.shape->size() > 2 && input.shape->end()[-2] == kOpenDimension;
    const bool is_cache = grows || found.unread_pasts_.contains(id);
    if (role == Role::kState && !is_cache && input.shape && input.shape->size() > 2 &&
        std::count(input.shape->begin() + 1, input.shape->end(), kOpenDimension) == 0) {
      found.fixed_states_.insert(id);
    }
    const bool is_past = role == Role::kState && (is_cache || found.IsFixedState(id));
    if ((IsFloat(input.type) && !is_past && id != encoder_output) ||
        (role == Role::kTokens && found.tokens_ != kNone)) {
      role = Role::kNamed;
    }
    if (role == Role::kTokens) found.tokens_ = id;
    found.has_past_ |= is_past;
    found.roles_[id] = role;
  }
  HEARTH_REQUIRE(found.tokens_ != kNone, "no input of the graph is token ids that index a table");
  return found;
}

bool DecoderInputs::IsData(ValueId id) const {
  const auto found = roles_.find(id);
  return found != roles_.end() &&
         (found->second == Role::kTokens || found->second == Role::kState ||
          found->second == Role::kEncoderOutput);
}

Result<Tensor> DecoderInputs::Feed(const Graph& graph, ValueId id, ProbeStep step,
                                   const TensorMemory& memory) const {
  const Value& input = graph.values[id];
  const Role role = roles_.at(id);
  if (unread_pasts_.contains(id)) return Tensor::ShapeOnly(input.type, {1, 1, 0, 1});
  Shape shape = input.shape.value_or(Shape(2, kOpenDimension));
  HEARTH_REQUIRE(role != Role::kNamed &&
                     (IsFloat(input.type) || shape.size() <= (role == Role::kPositions ? 3 : 2)),
                 "input {} is not the tokens, a padding mask, positions or a past", input.name);
  if (role != Role::kZeros && !IsFixedState(id)) {
    HEARTH_REQUIRE(!shape.empty(), "input {} is a scalar", input.name);
    int64_t& length = shape.end()[IsFloat(input.type) ? -2 : -1];
    HEARTH_REQUIRE(length == kOpenDimension, "input {} has a fixed length", input.name);
    length = role == Role::kState ? step.past : role == Role::kMask ? step.total() : step.tokens;
  }
  std::replace(shape.begin(), shape.end(), kOpenDimension, int64_t{1});
  HEARTH_TRY(CheckShape(shape));
  if (IsData(id)) return Tensor::ShapeOnly(input.type, shape);
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(input.type, shape));
  VisitHeld(input.type, [&]<class T>(T) {
    for (int64_t at = 0; at < tensor.size(); ++at) {
      tensor.data<T>()[at] = static_cast<T>(role == Role::kPositions ? step.past + at % step.tokens
                                            : role == Role::kMask    ? 1
                                                                     : 0);
    }
  });
  return tensor;
}

void ChooseBranch(Graph& graph, bool with_past) {
  std::erase_if(graph.inputs, [&](ValueId id) {
    Value& input = graph.values[id];
    if (!ChoosesCachedBranch(input)) return false;
    input.is_input = false;
    input.constant = std::make_shared<const Constant>(
        Constant::Of(input.type, *input.shape, std::vector<uint8_t>{with_past}));
    return true;
  });
}

}  // namespace hearth
