// Operators that treat each token alone.
#include <algorithm>

#include "converter/lift/tracer.h"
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
    if (node.op == "Concat" && view.factor != 1) {
      HEARTH_ASSIGN(const ValueId scaled, tracer.rows().Read(view));
      view = ViewOf(scaled, view.labels.shape(), view.Tokens());
    }
    factor = view.factor;
    operands.push_back(view.labels);
  }
  HEARTH_ASSIGN(const auto outputs, tracer.checked().Call(tracer.prober().context(), operands));
  for (size_t output = 0; output < outputs.size(); ++output) {
    HEARTH_TRY(tracer.Give({outputs[output], factor.value_or(1)}, output));
  }
  return {};
}

Status Forward(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  const ElementType from = tracer.Probed(0).type();
  const auto to = static_cast<ElementType>(tracer.node().Int(
      "to", static_cast<int>(tracer.node().op == "CastLike" ? tracer.Probed(1).type() : from)));
  HEARTH_REQUIRE(IsFloat(from) == IsFloat(to) && BitsOf(to) >= (IsFloat(to) ? 16 : 32),
                 "it casts {} to {}", Name(from), Name(to));
  return tracer.Give(x);
}

Result<View> Negated(const Tracer& tracer, const View& x) {
  HEARTH_ASSIGN(Tensor labels, Multiply(tracer.call(), x.labels, Tensor::Of<int64_t>({}, {-1})));
  return View{std::move(labels), x.factor};
}

Status Neg(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const View y, Negated(tracer, x));
  return tracer.Give(y);
}

// The shortest vector that, repeated, is what `constant` gives each token of `x`.
Result<ValueId> RepeatingVector(Tracer& tracer, const View& x, const Tensor& constant) {
  HEARTH_ASSIGN(const Tensor spread, Expand(tracer.call(), constant, x.labels.shape()));
  std::map<int, std::vector<float>> rows;
  const std::vector<int> tokens = x.Tokens();
  for (size_t at = 0; at < tokens.size(); ++at)
    rows[tokens[at]].push_back(spread.data<float>()[at]);
  std::vector<float> row = rows.begin()->second;
  for (const auto& [token, other] : rows)
    HEARTH_REQUIRE(other == row, "its constant differs between tokens");
  size_t period = 1;
  while (row.size() % period != 0 || !std::equal(row.begin() + period, row.end(), row.begin()))
    ++period;
  row.resize(period);
  return tracer.rows().Vector(row);
}

Result<View> Broadcasted(const Tracer& tracer, const View& x) {
  HEARTH_ASSIGN(Tensor labels, Expand(tracer.call(), x.labels, tracer.OutputShape()));
  return View{std::move(labels), x.factor};
}

// `x`, which has the output's shape, combined with the node's input of that index.
Result<View> Combine(Tracer& tracer, std::string_view op, const View& x, size_t input) {
  RowGraph& rows = tracer.rows();
  HEARTH_ASSIGN(const ValueId left, rows.Read(x));
  ValueId right = kNone;
  if (tracer.IsData(input) || tracer.TokenAxis(input)) {
    View y;
    if (tracer.IsData(input)) {
      HEARTH_ASSIGN(y, tracer.ViewAt(input));
    } else {
      HEARTH_ASSIGN(const ValueId table, tracer.TableAt(input));
      const Tensor& probed = tracer.Probed(input);
      const int width = static_cast<int>(probed.size() / tracer.step().tokens);
      y = ViewAlong(rows.Emit(op::kPositionRows, {table}, width), probed.shape(),
                    *tracer.TokenAxis(input));
    }
    HEARTH_ASSIGN(y, Broadcasted(tracer, y));
    HEARTH_REQUIRE(x.Tokens() == y.Tokens(), "it mixes the values of several tokens");
    HEARTH_ASSIGN(right, rows.Read(y, /*may_repeat=*/true));
  } else {
    HEARTH_ASSIGN(const Tensor constant, tracer.ConstantAt(input));
    HEARTH_ASSIGN(right, RepeatingVector(tracer, x, constant));
  }
  return ViewOf(rows.Emit(op, {left, right}, rows.Width(left)), x.labels.shape(), x.Tokens());
}

Status Arithmetic(Tracer& tracer) {
  std::string_view op = tracer.node().op;
  const size_t other = tracer.IsData(0) ? 1 : 0;
  HEARTH_ASSIGN(View x, tracer.ViewAt(1 - other));
  HEARTH_ASSIGN(x, Broadcasted(tracer, x));
  HEARTH_REQUIRE(other == 1 || op != op::kDiv,
                 "the fused path does not divide by a token's values");
  if (!tracer.IsData(other) && tracer.Probed(other).size() == 1 &&
      (op == op::kMul || op == op::kDiv)) {
    HEARTH_ASSIGN(const Tensor scalar, tracer.ConstantAt(other));
    x.factor = op == op::kMul ? x.factor * *scalar.data<float>() : x.factor / *scalar.data<float>();
    return tracer.Give(x);
  }
  if (other == 0 && op == op::kSub) {
    HEARTH_ASSIGN(x, Negated(tracer, x));
    op = op::kAdd;
  }
  HEARTH_ASSIGN(const View y, Combine(tracer, op, x, other));
  return tracer.Give(y);
}

Status Pow(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const Tensor exponent, tracer.ConstantAt(1));
  HEARTH_REQUIRE(exponent.size() == 1 && (exponent.Number() == 2 || exponent.Number() == 3),
                 "the fused path has only squares and cubes");
  HEARTH_ASSIGN(View y, Broadcasted(tracer, x));
  for (int64_t power = 1; power < exponent.Int(); ++power) {
    HEARTH_ASSIGN(y, Combine(tracer, op::kMul, y, 0));
  }
  return tracer.Give(y);
}

Result<View> AddBias(Tracer& tracer, const View& x, size_t input) {
  return tracer.Has(input) ? Combine(tracer, op::kAdd, x, input) : x;
}

Result<View> Activated(Tracer& tracer, const View& x, const char* function) {
  HEARTH_ASSIGN(const ValueId input, tracer.rows().Read(x));
  return ViewOf(tracer.rows().Emit(op::kActivation, {input}, tracer.rows().Width(input),
                                   {{"function", function}}),
                x.labels.shape(), x.Tokens());
}

// The contrib operators take a bias as their second input.
Status Activate(Tracer& tracer) {
  const Node& node = tracer.node();
  const bool curved = node.op.ends_with("FastGelu") || node.Text("approximate", "none") == "tanh";
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(x, AddBias(tracer, x, 1));
  HEARTH_ASSIGN(x, Activated(tracer, x,
                             node.op == "Sigmoid" ? "sigmoid"
                             : node.op == "Tanh"  ? "tanh"
                             : node.op == "Relu"  ? "relu"
                             : curved             ? "gelu_tanh"
                                                  : "gelu"));
  return tracer.Give(x);
}

// x * sigmoid(alpha * x)
Status Swish(Tracer& tracer) {
  const float alpha = tracer.node().Float("alpha", tracer.node().op == "Swish" ? 1 : 1.702f);
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  x.factor *= alpha;
  HEARTH_ASSIGN(x, Activated(tracer, x, alpha == 1 ? "silu" : "sigmoid"));
  HEARTH_ASSIGN(x, alpha == 1 ? x : Combine(tracer, op::kMul, x, 0));
  return tracer.Give(x);
}

Status Dense(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(const auto tokens, TokensOfStretches(x, x.labels.dim(-1)));
  HEARTH_ASSIGN(const ValueId input, tracer.rows().Read(x));
  HEARTH_REQUIRE(tracer.rows().Width(input) == x.labels.dim(-1),
                 "it multiplies several rows of each token");
  const int width = static_cast<int>(tracer.OutputShape().back());
  const ValueId product = tracer.rows().Emit(op::kLinear, {input, tracer.node().inputs[1]}, width);
  HEARTH_ASSIGN(const View y,
                AddBias(tracer, ViewOfRows(product, tracer.OutputShape(), tokens, width), 2));
  return tracer.Give(y);
}

Status Lookup(Tracer& tracer) {
  const ValueId ids = tracer.prober().inputs().tokens();
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  HEARTH_REQUIRE(
      x.factor == 1 && x.labels.size() == tracer.step().tokens &&
          std::all_of(x.codes().begin(), x.codes().end(),
                      [&](int64_t code) { return code > 0 && Label::Of(code).source == ids; }),
      "its indices are not the token ids");
  const int width = static_cast<int>(tracer.OutputShape().back());
  const ValueId rows = tracer.rows().Emit(op::kEmbed, {ids, tracer.node().inputs[1]}, width);
  return tracer.Give(ViewOfRows(rows, tracer.OutputShape(), x.Tokens(), width));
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
  HEARTH_ASSIGN(sum, Combine(tracer, op::kAdd, sum, 1));
  HEARTH_ASSIGN(sum, AddBias(tracer, sum, kCentered ? 4 : 3));
  HEARTH_TRY(tracer.Give(sum, 3));
  HEARTH_ASSIGN(const View y,
                NormalizeView(tracer, sum, sum.labels.dim(-1), 2, kCentered ? 3 : SIZE_MAX,
                              tracer.node().Float("epsilon", 1e-12f), kCentered));
  return tracer.Give(y);
}

constexpr std::pair<std::string_view, LiftFunction> kRowwiseLifts[] = {
    {"Add", Arithmetic},
    {"Cast", Forward},
    {"CastLike", Forward},
    {"Concat", Move},
    {"Div", Arithmetic},
    {"Dropout", Forward},
    {"Expand", Move},
    {"Flatten", Move},
    {"Gather", Move},
    {"GatherND", Move},
    {"Gelu", Activate},
    {"Identity", Forward},
    {"LayerNormalization", Norm<true>},
    {"Mul", Arithmetic},
    {"Neg", Neg},
    {"Pow", Pow},
    {"RMSNormalization", Norm<false>},
    {"Relu", Activate},
    {"Reshape", Move},
    {"Sigmoid", Activate},
    {"SimplifiedLayerNormalization", Norm<false>},
    {"Slice", Move},
    {"Split", Move},
    {"Squeeze", Move},
    {"Sub", Arithmetic},
    {"Swish", Swish},
    {"Tanh", Activate},
    {"Tile", Move},
    {"Transpose", Move},
    {"Unsqueeze", Move},
    {"com.microsoft.BiasGelu", Activate},
    {"com.microsoft.FastGelu", Activate},
    {"com.microsoft.Gelu", Activate},
    {"com.microsoft.QuickGelu", Swish},
    {"com.microsoft.SkipLayerNormalization", SkipNorm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNorm<false>},
    {op::kDense, Dense},
    {op::kLookup, Lookup},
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
    HEARTH_REQUIRE(given.size() == 1 || (given.size() == size && given.dim(-1) == x.labels.dim(-1)),
                   "its input {} does not have {} values", index, size);
    HEARTH_ASSIGN(const Tensor vector,
                  Expand(tracer.call(), given.WithShape({given.size()}), {size}));
    inputs.push_back(tracer.rows().Vector(FloatsOf(vector)));
  }
  const ValueId y = tracer.rows().Emit(
      op::kNorm, inputs, tracer.rows().Width(input),
      {{"epsilon", FloatAttribute(epsilon)}, {"centered", IntAttribute(centered ? 1 : 0)}});
  return ViewOf(y, x.labels.shape(), x.Tokens());
}

}  // namespace hearth
