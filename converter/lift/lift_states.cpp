// Operators with a state of fixed size: causal convolutions and linear attention. The fused path
// keeps states in its own layout, so a state input is only checked to be one.
#include <algorithm>

#include "converter/lift/elementwise.h"
#include "engine/generic/ops/hybrid.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// A graph without any past starts each step from zeros, and gains a state as it gains a KV cache.
Status CheckStateInput(const Tracer& tracer, size_t input) {
  const DecoderInputs& inputs = tracer.prober().inputs();
  HEARTH_REQUIRE(
      tracer.Has(input) ? inputs.IsFixedState(tracer.node().inputs[input]) : !inputs.has_past(),
      "its state is not an input of the graph, of a fixed size");
  HEARTH_REQUIRE(!tracer.Has(input) || inputs.IsPassedOn(tracer.node().inputs[input]),
                 "its next state is not an output of the graph");
  return {};
}

// Of a view with three axes, one of which must be the step's tokens in order.
Result<ValueId> ReadInOrder(Tracer& tracer, const View& x, int token_axis) {
  HEARTH_REQUIRE(x.labels.rank() == 3 && x.labels.dim(0) == 1 &&
                     x.labels.dim(token_axis) == tracer.step().tokens &&
                     x.Tokens() == ViewAlong(0, x.labels.shape(), token_axis).Tokens(),
                 "it does not take the step's tokens in order");
  return tracer.rows().Read(x);
}

// The node's inputs 1 and 2 are the weights, as [channels, 1, taps], and the bias.
Result<View> EmitCausalConv(Tracer& tracer, const View& x, int token_axis, int64_t dilation) {
  RowGraph& rows = tracer.rows();
  HEARTH_ASSIGN(const ValueId input, ReadInOrder(tracer, x, token_axis));
  HEARTH_ASSIGN(const Tensor weights, tracer.ConstantAt(1));
  HEARTH_REQUIRE(weights.rank() == 3 && weights.dim(0) == rows.Width(input) && weights.dim(1) == 1,
                 "the fused path has only convolutions of each channel alone");
  HEARTH_REQUIRE(weights.dim(2) <= kMostTaps && dilation <= kMostDilation,
                 "it has over {} taps, or a dilation over {}", kMostTaps, kMostDilation);
  HEARTH_ASSIGN(const Tensor by_tap,
                SwapAxes(tracer.call(), weights.WithShape({weights.dim(0), weights.dim(2)}), 0, 1));
  std::vector<ValueId> inputs = {input, rows.Table(by_tap)};
  if (tracer.Has(2)) {
    HEARTH_ASSIGN(const Tensor bias, tracer.ConstantAt(2));
    inputs.push_back(rows.Table(bias));
  }
  const ValueId y =
      rows.Emit(op::kCausalConv, inputs, rows.Width(input), {{"dilation", IntAttribute(dilation)}});
  return ViewAlong(y, x.labels.shape(), token_axis);
}

Status ConvWithState(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_TRY(CheckStateInput(tracer, 3));
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(x, EmitCausalConv(tracer, x, node.Int("channels_last", 0) != 0 ? 1 : 2,
                                  node.Int("dilation", 1)));
  HEARTH_ASSIGN(x, node.Text("activation", "none") == "none" ? x : Activated(tracer, x, "silu"));
  return tracer.Give(x);
}

// A Conv over a state joined to the step's tokens. Only the results whose last tap is on one of
// those tokens are lifted, so the graph must cut the others off.
Status SpelledOutConv(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(const View all, tracer.ViewAt(0));
  const auto first_or = [&](std::string_view attribute, int64_t fallback) {
    return node.Ints(attribute).empty() ? fallback : node.Ints(attribute)[0];
  };
  const std::string_view padding = node.Text("auto_pad", "NOTSET");
  const int64_t tokens = tracer.step().tokens;
  HEARTH_REQUIRE(all.labels.rank() == 3 && all.labels.dim(2) >= tokens &&
                     first_or("strides", 1) == 1 && (padding == "NOTSET" || padding == "VALID"),
                 "it is no causal convolution over the tokens");
  const int64_t kept = all.labels.dim(2) - tokens, dilation = first_or("dilations", 1);
  const int64_t history = (tracer.Probed(1).dim(-1) - 1) * dilation;
  HEARTH_ASSIGN(const Tensor earlier, Narrow(tracer.call(), all.labels, 2, 0, kept));
  if (kept > 0 || (history > 0 && tracer.prober().inputs().has_past())) {
    const ValueId state = Label::Of(all.labels.Int(0)).source;
    HEARTH_REQUIRE(
        kept >= history && all.factor == 1 && tracer.prober().inputs().IsFixedState(state) &&
            tracer.graph().values[state].shape->back() == kept &&
            std::ranges::equal(View{earlier}.codes(), ViewAlong(state, earlier.shape(), 2).codes()),
        "what comes before the tokens is not a state that covers its taps");
    HEARTH_REQUIRE(tracer.prober().inputs().IsPassedOn(state),
                   "its next state is not an output of the graph");
  }
  View fresh = all;
  HEARTH_ASSIGN(fresh.labels, Narrow(tracer.call(), all.labels, 2, kept, tokens));
  HEARTH_ASSIGN(const View y, EmitCausalConv(tracer, fresh, 2, dilation));

  const Shape& shape = tracer.OutputShape();
  const int64_t first = first_or("pads", 0) + kept - history;
  HEARTH_REQUIRE(first >= 0 && first + tokens <= shape[2],
                 "it is no causal convolution over the tokens");
  std::vector<int> owners(Extent(shape, 0));
  for (int64_t at = 0; at < std::ssize(owners); ++at) {
    const int64_t token = at % shape[2] - first;
    owners[at] = token >= 0 && token < tokens ? static_cast<int>(token) : Label::kNoToken;
  }
  return tracer.Give(ViewOf(Label::Of(y.labels.Int(0)).source, shape, owners));
}

// Keeps one of each run of equal heads, which Mamba-2's exports make by repeating its groups.
Result<View> WithoutRepeatedHeads(const Tracer& tracer, View x, int64_t heads) {
  const int64_t tokens = x.labels.dim(1), size = x.labels.dim(2) / heads;
  const auto repeats = [&](int64_t run) {
    for (int64_t at = 0; at < x.labels.size(); ++at) {
      if (x.codes()[at] != x.codes()[at - at / size % run * size]) return false;
    }
    return true;
  };
  int64_t run = heads;
  while (heads % run != 0 || !repeats(run)) --run;
  HEARTH_ASSIGN(x.labels, Narrow(tracer.call(),
                                 x.labels.WithShape({tokens, heads / run, run, size}), 2, 0, 1));
  x.labels = x.labels.WithShape({1, tokens, heads / run * size});
  return x;
}

Status LiftLinearAttention(Tracer& tracer) {
  using enum LinearAttentionInput::Index;
  HEARTH_TRY(CheckStateInput(tracer, kState));
  std::vector<Tensor> probed;
  for (size_t input = 0; input <= kBeta; ++input) probed.push_back(tracer.Probed(input));
  HEARTH_ASSIGN(const LinearAttention attention, DescribeLinearAttention(tracer.node(), probed));
  std::vector<ValueId> inputs;
  for (const size_t input : {kQuery, kKey, kValue, kDecay, kBeta}) {
    inputs.push_back(kNone);
    if ((input == kDecay && attention.decay_width == 0) ||
        (input == kBeta && attention.beta_width == 0))
      continue;
    HEARTH_ASSIGN(View x, tracer.ViewOrTableAt(input));
    HEARTH_REQUIRE(x.labels.dim(0) == 1, "it does not take the step's tokens in order");
    if (input == kKey || (input == kQuery && attention.query_heads <= attention.value_heads)) {
      HEARTH_ASSIGN(x, WithoutRepeatedHeads(
                           tracer, x, input == kKey ? attention.key_heads : attention.query_heads));
    } else if (input == kDecay) {
      HEARTH_ASSIGN(x, Activated(tracer, x, "exp"));
    }
    HEARTH_ASSIGN(inputs.back(), ReadInOrder(tracer, x, 1));
  }
  const int heads = tracer.rows().Width(inputs[0]) / attention.key_size;
  const ValueId y = tracer.rows().Emit(op::kLinearAttention, inputs, attention.out_width(),
                                       {{"heads", IntAttribute(heads)},
                                        {"value_heads", IntAttribute(attention.value_heads)},
                                        {"scale", FloatAttribute(attention.scale)}});
  return tracer.Give(ViewAlong(y, tracer.OutputShape(), 1));
}

// Inputs: a, its bias, the decay's factor, b.
Status LiftGates(Tracer& tracer) {
  if (tracer.Has(3)) {
    HEARTH_ASSIGN(View beta, tracer.ViewAt(3));
    HEARTH_ASSIGN(beta, Activated(tracer, beta, "sigmoid"));
    HEARTH_TRY(tracer.Give(beta, 1));
  }
  HEARTH_ASSIGN(View decay, tracer.ViewAt(0));
  HEARTH_ASSIGN(decay, WithBias(tracer, decay, 1));
  HEARTH_ASSIGN(decay, Activated(tracer, decay, "softplus"));
  HEARTH_ASSIGN(decay, CombineWithInput(tracer, op::kMul, decay, 2));
  return tracer.Give(decay);
}

constexpr std::pair<std::string_view, LiftFunction> kStateLifts[] = {
    {"CausalConvWithState", ConvWithState},
    {"Conv", SpelledOutConv},
    {"LinearAttention", LiftLinearAttention},
    {"com.microsoft.CausalConvWithState", ConvWithState},
    {"com.microsoft.LinearAttention", LiftLinearAttention},
    {"com.microsoft.LinearAttentionGate", LiftGates},
};

}  // namespace

LiftTable StateLifts() { return kStateLifts; }

}  // namespace hearth
