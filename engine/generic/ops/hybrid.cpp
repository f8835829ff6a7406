// The layers of hybrid decoders that carry a state of fixed size, and their gates.
#include "engine/generic/ops/hybrid.h"

#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

Result<Tensor> StateOrZeros(const OpCall& call, const Tensor& given, const Shape& shape) {
  if (!given.present()) return Filled(call, call.in(0).type(), shape, 0);
  HEARTH_REQUIRE(given.shape() == shape, "its state is {}, not {}", Describe(given.shape()),
                 Describe(shape));
  return given;
}

// Inputs: x, weights, bias, state.
Status CausalConv(OpCall& call) {
  const Tensor& weights = call.in(1);
  const bool channels_last = call.node().Int("channels_last", 0) != 0;
  const int time = channels_last ? 1 : 2;
  const Tensor& x = call.in(0);
  const int64_t dilation = call.node().Int("dilation", 1);
  HEARTH_REQUIRE(x.rank() == 3 && weights.rank() == 3 && weights.dim(0) == x.dim(3 - time) &&
                     weights.dim(1) == 1 && weights.dim(2) > 0 &&
                     (!call.has(2) || call.in(2).shape() == Shape{weights.dim(0)}),
                 "its weights {} or its bias do not fit {}", Describe(weights.shape()),
                 Describe(x.shape()));
  HEARTH_REQUIRE(dilation >= 1 && dilation <= INT32_MAX / weights.dim(2), "its dilation is {}",
                 dilation);
  Shape kept = x.shape();
  kept[time] = (weights.dim(2) - 1) * dilation;
  HEARTH_ASSIGN(const Tensor state, StateOrZeros(call, call.in(3), kept));
  HEARTH_ASSIGN(const Tensor all, Concatenate(call, std::array{state, x}, time));
  HEARTH_TRY(call.Give(Narrow(call, all, time, x.dim(time), kept[time]), 1));

  Shape per_channel(3, 1);
  per_channel[3 - time] = weights.dim(0);
  Tensor sum = call.has(2) ? call.in(2).WithShape(per_channel) : Tensor();
  for (int64_t tap = 0; tap < weights.dim(2); ++tap) {
    HEARTH_ASSIGN(const Tensor shifted, Narrow(call, all, time, tap * dilation, x.dim(time)));
    HEARTH_ASSIGN(const Tensor weight, Narrow(call, weights, 2, tap, 1));
    HEARTH_ASSIGN(const Tensor term, Multiply(call, shifted, weight.WithShape(per_channel)));
    HEARTH_ASSIGN(sum, AddBias(call, term, sum));
  }
  return call.Give(call.node().Text("activation", "none") == "none"
                       ? sum
                       : Activate(call, sum, Activation::kSilu));
}

// Runs one block of one batch item's state, which the tensors hold as [head, key, value].
void RunStateBlock(const OpCall& call, const LinearAttention& attention, int block,
                   const LinearAttention::Operands& operands, int tokens, const float* past,
                   float* present) {
  const int column = block % attention.blocks_per_head() * kRecurrenceColumns;
  const int columns = std::min(kRecurrenceColumns, attention.value_size - column);
  const int64_t first =
      int64_t{block / attention.blocks_per_head()} * attention.key_size * attention.value_size +
      column;
  std::vector<float> state(2 * attention.block_floats());
  for (int64_t row = 0; row < attention.key_size; ++row)
    std::copy_n(past + first + row * attention.value_size, columns,
                &state[row * kRecurrenceColumns]);
  attention.Run(call.kernels(), block, operands, tokens, state.data(),
                &state[attention.block_floats()]);
  for (int64_t row = 0; row < attention.key_size; ++row)
    std::copy_n(&state[row * kRecurrenceColumns], columns,
                present + first + row * attention.value_size);
}

Status AttendLinearly(OpCall& call) {
  using enum LinearAttentionInput::Index;
  HEARTH_ASSIGN(const LinearAttention attention,
                DescribeLinearAttention(call.node(), call.inputs()));
  const Tensor& query = call.in(kQuery);
  const int64_t batches = query.dim(0), tokens = query.dim(1);
  const Shape shape = {batches, attention.value_heads, attention.key_size, attention.value_size};
  HEARTH_ASSIGN(Tensor past, StateOrZeros(call, call.in(kState), shape));
  HEARTH_REQUIRE(
      HeldAs(query.type()) == ElementType::kFloat32 && HeldAs(past.type()) == ElementType::kFloat32,
      "it is not implemented for {} with a state of {}", Name(query.type()), Name(past.type()));
  HEARTH_ASSIGN(const Tensor present, call.New(past.type(), shape));
  HEARTH_ASSIGN(const Tensor out, call.New(query.type(), {batches, tokens, attention.out_width()}));
  HEARTH_TRY(call.Give(present, 1));
  if (call.dry()) return call.Give(out);
  Tensor decay;
  if (attention.decay_width > 0) {
    HEARTH_ASSIGN(decay, Activate(call, call.in(kDecay), Activation::kExp));
  }
  const auto rows = [](const Tensor& x) {
    return x.present() ? TokenFloats{x.data<float>(), static_cast<size_t>(x.dim(2))}
                       : TokenFloats();
  };
  const LinearAttention::Operands operands{
      rows(query),
      rows(call.in(kKey)),
      rows(call.in(kValue)),
      rows(decay),
      attention.beta_width > 0 ? rows(call.in(kBeta)) : TokenFloats(),
      out.data<float>(),
      static_cast<size_t>(attention.out_width())};
  // In pieces, so that the node can yield.
  constexpr int64_t kPieceTokens = 256;
  for (int64_t first = 0; first == 0 || first < tokens; first += kPieceTokens, past = present) {
    call.ForTasks(batches * attention.blocks(), [&](int64_t task, int /*thread*/) {
      const int64_t batch = task / attention.blocks(), offset = batch * Extent(shape, 1);
      RunStateBlock(call, attention, static_cast<int>(task % attention.blocks()),
                    operands.From(batch * tokens + first),
                    static_cast<int>(std::min(kPieceTokens, tokens - first)),
                    past.data<float>() + offset, present.data<float>() + offset);
    });
  }
  return call.Give(out);
}

// Inputs: a, its bias, the decay's factor, b.
Status LinearAttentionGate(OpCall& call) {
  HEARTH_REQUIRE(call.has(3) || !call.wants(1), "it lacks the input for its beta");
  if (call.has(3)) HEARTH_TRY(call.Give(Activate(call, call.in(3), Activation::kSigmoid), 1));
  HEARTH_ASSIGN(Tensor x, Convert(call, call.in(0), call.in(1).type()));
  HEARTH_ASSIGN(x, Add(call, x, call.in(1)));
  HEARTH_ASSIGN(x, Activate(call, x, Activation::kSoftplus));
  HEARTH_ASSIGN(x, Multiply(call, x, call.in(2)));
  return call.Give(Convert(call, x, call.in(0).type()));
}

// Inputs: x, weight, gate. Each run of as many elements as the weight has is normalized alone.
Status GatedRmsNorm(OpCall& call) {
  const Tensor& x = call.in(0);
  const Tensor& weight = call.in(1);
  HEARTH_REQUIRE(x.rank() > 0 && weight.rank() == 1 && weight.size() > 0 &&
                     x.dim(-1) % weight.size() == 0 && call.in(2).shape() == x.shape(),
                 "its weight or its gate does not fit {}", Describe(x.shape()));
  HEARTH_ASSIGN(const Tensor normalized,
                Normalize(call, x.WithShape({x.size() / weight.size(), weight.size()}), 1, weight,
                          {}, call.node().Float("epsilon", kGatedNormEpsilon), false));
  const bool sigmoid = call.node().Text("activation", "silu") == "sigmoid";
  HEARTH_ASSIGN(const Tensor gate,
                Activate(call, call.in(2), sigmoid ? Activation::kSigmoid : Activation::kSilu));
  return call.Give(Multiply(call, normalized.WithShape(x.shape()), gate));
}

// Inputs: x, y, gate.
Status GatedAdd(OpCall& call) {
  HEARTH_ASSIGN(const Tensor gated, Multiply(call, call.in(1), call.in(2)));
  return call.Give(Add(call, call.in(0), gated));
}

constexpr OpSpec kHybridOps[] = {
    {"CausalConvWithState", 27, "F F F? F?", 2, "activation=none|silu|swish dilation", CausalConv},
    {"LinearAttention", 27, "F F F A? F? F?", 2,
     "chunk_size kv_num_heads! q_num_heads! scale update_rule=linear|gated|delta|gated_delta "
     "v_num_heads",
     AttendLinearly},
    {"com.microsoft.CausalConvWithState", 1, "F F F? F?", 2,
     "activation=none|silu|swish channels_last dilation ndim=1 state_window=0", CausalConv},
    {"com.microsoft.GatedAdd", 1, "F F F", 1, "", GatedAdd},
    {"com.microsoft.GatedRMSNorm", 1, "F F F", 1, "activation=silu|swish|sigmoid epsilon",
     GatedRmsNorm},
    {"com.microsoft.LinearAttention", 1, "F F F A? F? F?", 2,
     "chunk_size kv_num_heads! q_num_heads! scale state_window=0 "
     "update_rule=linear|gated|delta|gated_delta",
     AttendLinearly},
    {"com.microsoft.LinearAttentionGate", 1, "F N N F?", 2, "", LinearAttentionGate},
};

}  // namespace

std::span<const OpSpec> HybridOps() { return kHybridOps; }

Result<LinearAttention> DescribeLinearAttention(const NodeInfo& node,
                                                std::span<const Tensor> inputs) {
  using enum LinearAttentionInput::Index;
  const std::string_view rule = node.Text("update_rule", "gated_delta");
  const auto width = [&](size_t input, bool needed) -> Result<int64_t> {
    if (!needed) return 0;
    HEARTH_REQUIRE(input < inputs.size() && inputs[input].present(),
                   "its update rule {} needs input {}", rule, input);
    const Tensor& x = inputs[input];
    HEARTH_REQUIRE(x.rank() == 3 && x.dim(2) > 0 && x.dim(0) == inputs[kQuery].dim(0) &&
                       x.dim(1) == inputs[kQuery].dim(1),
                   "its input {} is {}, not [batch, tokens, width]", input, Describe(x.shape()));
    return x.dim(2);
  };
  LinearAttention::Widths widths{};
  HEARTH_ASSIGN(widths.query, width(kQuery, true));
  HEARTH_ASSIGN(widths.key, width(kKey, true));
  HEARTH_ASSIGN(widths.value, width(kValue, true));
  HEARTH_ASSIGN(widths.decay, width(kDecay, rule.starts_with("gated")));
  HEARTH_ASSIGN(widths.beta, width(kBeta, rule.ends_with("delta")));
  const int64_t value_heads = node.Int("v_num_heads", 0);
  return LinearAttention::Of(widths, node.Int("q_num_heads", 0),
                             value_heads != 0 ? value_heads : node.Int("kv_num_heads", 0),
                             node.Float("scale", 0));
}

}  // namespace hearth
