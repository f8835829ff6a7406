// Operators that move elements, and products and norms, which treat each token alone.
#include <algorithm>
#include <cmath>

#include "converter/lift/elementwise.h"
#include "converter/lift/token_ids.h"
#include "converter/lift/tracer.h"
#include "engine/generic/ops/hybrid.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

std::vector<float> FloatsOf(const Tensor& x) {
  return {x.data<float>(), x.data<float>() + x.size()};
}

bool HoldsPast(const Tracer& tracer, const Tensor& labels) {
  if (labels.size() == 0) return false;
  const ValueId source = Label::Of(labels.Int(0)).source;
  const auto& inputs = tracer.prober().graph().inputs;
  return source != tracer.prober().inputs().tokens() &&
         std::count(inputs.begin(), inputs.end(), source) > 0;
}

// Runs the operator itself on the labels.
Status Move(Tracer& tracer) {
  const Node& node = tracer.node();
  std::vector<Tensor> operands;
  std::optional<float> factor;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (input > 0 && node.op != "Concat") {
      HEARTH_REQUIRE(!tracer.IsData(input), "where it moves elements depends on the text");
      operands.push_back(tracer.Probed(input));
      // An operand that is the same in two steps is assumed constant, unless it trims the KV cache
      // to a sliding window.
      if (tracer.Has(input) && !HoldsPast(tracer, operands[0]))
        static_cast<void>(tracer.ConstantAt(input));
      continue;
    }
    HEARTH_ASSIGN(View view, tracer.ViewAt(input));
    if (node.op == "Concat") {
      HEARTH_ASSIGN(view, Settled(tracer, view));
    }
    factor = view.factor;
    operands.push_back(view.labels);
  }
  HEARTH_ASSIGN(const auto outputs, tracer.checked().Call(tracer.prober().context(), operands));
  for (size_t output = 0; output < outputs.size(); ++output) {
    HEARTH_TRY(tracer.Give(View{outputs[output], factor.value_or(1)}, output));
  }
  return {};
}

// With indices that do not depend on the text, it only moves elements.
Status ScatterNd(Tracer& tracer) {
  HEARTH_REQUIRE(tracer.node().Text("reduction", "none") == "none",
                 "the fused path lacks its reduction");
  HEARTH_TRY(tracer.ConstantAt(1));
  // A tensor that is filled in part by part starts as elements of no token.
  const Tensor& given = tracer.Probed(0);
  HEARTH_ASSIGN(View data, tracer.IsData(0) ? tracer.ViewAt(0)
                                            : ViewOf(kNone, given.shape(),
                                                     std::vector(given.size(), Label::kNoToken)));
  HEARTH_ASSIGN(data, Settled(tracer, data));
  HEARTH_ASSIGN(View updates, tracer.ViewAt(2));
  HEARTH_ASSIGN(updates, Settled(tracer, updates));
  HEARTH_ASSIGN(const auto outputs,
                tracer.checked().Call(tracer.prober().context(),
                                      std::array{data.labels, tracer.Probed(1), updates.labels}));
  return tracer.Give(View{outputs[0]});
}

// Latent attention may cache a product's input, and multiply all of it again in each step. The
// fused path caches the results. So if `x` is a whole past followed by the step's tokens, this
// removes the past's rows from it and returns them.
Result<Tensor> TakePast(const Tracer& tracer, View& x) {
  if (!HoldsPast(tracer, x.labels)) return Tensor();
  const ProbeStep step = tracer.step();
  const Tensor rows = x.labels.WithShape({x.labels.size() / x.labels.dim(-1), x.labels.dim(-1)});
  if (rows.dim(0) != step.total() || step.past == 0) return Tensor();
  HEARTH_ASSIGN(Tensor past, Narrow(tracer.call(), rows, 0, 0, step.past));
  const ValueId cache = Label::Of(past.Int(0)).source;
  if (tracer.prober().inputs().IsFixedState(cache) ||
      !std::ranges::equal(View{past}.codes(), ViewAlong(cache, past.shape(), 0).codes())) {
    return Tensor();
  }
  HEARTH_ASSIGN(x.labels, Narrow(tracer.call(), rows, 0, step.past, step.tokens));
  return past;
}

Status Dense(Tracer& tracer) {
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const Tensor past, TakePast(tracer, x));
  HEARTH_ASSIGN(const auto tokens, TokensOfStretches(x, x.labels.dim(-1)));
  HEARTH_ASSIGN(const ValueId input, tracer.rows().Read(x));
  HEARTH_REQUIRE(tracer.rows().Width(input) == x.labels.dim(-1),
                 "it multiplies several rows of each token");
  const int width = static_cast<int>(tracer.OutputShape().back());
  const ValueId product = tracer.rows().Emit(op::kLinear, {input, tracer.node().inputs[1]}, width);
  const Shape shape = past.present() ? Shape{std::ssize(tokens), width} : tracer.OutputShape();
  HEARTH_ASSIGN(View y, WithBias(tracer, ViewOfRows(product, shape, tokens, width), 2));
  if (past.present()) {
    const View earlier = ViewAlong(Label::Of(past.Int(0)).source, {past.dim(0), width}, 0);
    HEARTH_ASSIGN(y.labels, Concatenate(tracer.call(), std::array{earlier.labels, y.labels}, 0));
  }
  return tracer.Give(View{y.labels.WithShape(tracer.OutputShape())});
}

// An RMS norm with a weight of 1 / sqrt(size). Its epsilon only keeps zeros from becoming NaN.
Status L2Norm(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const int axis, CheckAxis(tracer.node().Int("axis", -1), x.labels.rank()));
  HEARTH_REQUIRE(axis == x.labels.rank() - 1 && tracer.node().Int("p", 2) == 2,
                 "the fused path has only the L2 norm of the last axis");
  const int64_t size = x.labels.dim(-1);
  HEARTH_TRY(TokensOfStretches(x, size));
  RowGraph& rows = tracer.rows();
  HEARTH_ASSIGN(const ValueId input, rows.Read(x));
  const ValueId weight = rows.Vector(std::vector(size, 1 / std::sqrt(static_cast<float>(size))));
  const ValueId y = rows.Emit(op::kNorm, {input, weight}, rows.Width(input),
                              {{"epsilon", FloatAttribute(1e-36f)}, {"centered", IntAttribute(0)}});
  return tracer.Give(ViewOf(y, x.labels.shape(), x.Tokens()));
}

// Inputs: x, weight, gate.
Status GatedNorm(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  const Shape shape = x.labels.shape();
  const int64_t size = tracer.Probed(1).size();
  x.labels = x.labels.WithShape({x.labels.size() / size, size});
  HEARTH_ASSIGN(x, NormalizeView(tracer, x, size, 1, SIZE_MAX,
                                 node.Float("epsilon", kGatedNormEpsilon), false));
  HEARTH_ASSIGN(View gate, tracer.ViewAt(2));
  HEARTH_ASSIGN(
      gate, Activated(tracer, gate, node.Text("activation", "") == "sigmoid" ? "sigmoid" : "silu"));
  HEARTH_ASSIGN(const View y, CombineViews(tracer, op::kMul, gate, {x.labels.WithShape(shape)}));
  return tracer.Give(y);
}

template <bool kCentered>
Status Norm(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const int axis, CheckAxis(tracer.node().Int("axis", -1), x.labels.rank()));
  HEARTH_ASSIGN(const View y, NormalizeView(tracer, x, Extent(x.labels.shape(), axis), 1, 2,
                                            tracer.node().Float("epsilon", 1e-5f), kCentered));
  return tracer.Give(y);
}

// Inputs: x, skip, weight, the norm's bias if it is centered, and a bias for the sum.
template <bool kCentered>
Status SkipNorm(Tracer& tracer) {
  HEARTH_ASSIGN(View sum, tracer.ViewAt(0));
  HEARTH_ASSIGN(sum, CombineWithInput(tracer, op::kAdd, sum, 1));
  HEARTH_ASSIGN(sum, WithBias(tracer, sum, kCentered ? 4 : 3));
  HEARTH_TRY(tracer.Give(sum, 3));
  HEARTH_ASSIGN(const View y,
                NormalizeView(tracer, sum, sum.labels.dim(-1), 2, kCentered ? 3 : SIZE_MAX,
                              tracer.node().Float("epsilon", 1e-12f), kCentered));
  return tracer.Give(y);
}

constexpr std::pair<std::string_view, LiftFunction> kRowwiseLifts[] = {
    {"Concat", Move},
    {"Expand", Move},
    {"Flatten", Move},
    {"Gather", Move},
    {"GatherND", Move},
    {"LayerNormalization", Norm<true>},
    {"LpNormalization", L2Norm},
    {"RMSNormalization", Norm<false>},
    {"Reshape", Move},
    {"ScatterND", ScatterNd},
    {"SimplifiedLayerNormalization", Norm<false>},
    {"Slice", Move},
    {"Split", Move},
    {"Squeeze", Move},
    {"Tile", Move},
    {"Transpose", Move},
    {"Unsqueeze", Move},
    {"com.microsoft.GatedRMSNorm", GatedNorm},
    {"com.microsoft.SkipLayerNormalization", SkipNorm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNorm<false>},
    {op::kDense, Dense},
    {op::kLookup, LiftLookup},
};

}  // namespace

LiftTable RowwiseLifts() { return kRowwiseLifts; }

Result<View> NormalizeView(Tracer& tracer, const View& x, int64_t size, size_t weight, size_t bias,
                           float epsilon, bool centered) {
  HEARTH_TRY(TokensOfStretches(x, size));
  HEARTH_ASSIGN(const ValueId input, tracer.rows().Read(x));
  std::vector<ValueId> inputs = {input};
  for (const size_t index : {weight, bias}) {
    if (!tracer.Has(index)) break;
    HEARTH_ASSIGN(const Tensor given, tracer.ConstantAt(index));
    if (given.size() != 1 && (given.size() != size || given.dim(-1) != x.labels.dim(-1))) break;
    HEARTH_ASSIGN(const Tensor vector,
                  Expand(tracer.call(), given.WithShape({given.size()}), {size}));
    inputs.push_back(tracer.rows().Vector(FloatsOf(vector)));
  }
  // A weight or a bias that differs between the normalized groups is applied afterwards.
  const size_t applied = inputs.size() - 1;
  if (applied == 0) inputs.push_back(tracer.rows().Vector(std::vector<float>(size, 1)));
  const ValueId rows = tracer.rows().Emit(
      op::kNorm, inputs, tracer.rows().Width(input),
      {{"epsilon", FloatAttribute(epsilon)}, {"centered", IntAttribute(centered ? 1 : 0)}});
  View y = ViewOf(rows, x.labels.shape(), x.Tokens());
  HEARTH_ASSIGN(y, applied == 0 ? CombineWithInput(tracer, op::kMul, y, weight) : y);
  return applied < 2 ? WithBias(tracer, y, bias) : y;
}

}  // namespace hearth
