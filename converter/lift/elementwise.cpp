#include "converter/lift/elementwise.h"

#include <algorithm>

#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// The shortest vector that, repeated, is what `constant` gives each token of `x`.
Result<ValueId> RepeatingVector(Tracer& tracer, const View& x, const Tensor& constant) {
  HEARTH_ASSIGN(const Tensor spread, Expand(tracer.call(), constant, x.labels.shape()));
  std::map<int, std::vector<float>> rows;
  const std::vector<int> tokens = x.Tokens();
  for (size_t at = 0; at < tokens.size(); ++at)
    rows[tokens[at]].push_back(spread.data<float>()[at]);
  rows.erase(Label::kNoToken);
  std::vector<float> row = rows.begin()->second;
  for (const auto& [token, other] : rows)
    HEARTH_REQUIRE(other == row, "its constant differs between tokens");
  size_t period = 1;
  while (row.size() % period != 0 || !std::equal(row.begin() + period, row.end(), row.begin()))
    ++period;
  row.resize(period);
  return tracer.rows().Vector(row);
}

View ShapedLike(ValueId rows, const View& x) { return ViewOf(rows, x.labels.shape(), x.Tokens()); }

}  // namespace

Result<View> Negated(const Tracer& tracer, const View& x) {
  HEARTH_ASSIGN(Tensor labels, Multiply(tracer.call(), x.labels, Tensor::Of<int64_t>({}, {-1})));
  return View{std::move(labels), x.factor};
}

Result<View> Broadcasted(const Tracer& tracer, const View& x) {
  HEARTH_ASSIGN(Tensor labels, Expand(tracer.call(), x.labels, tracer.OutputShape()));
  return View{std::move(labels), x.factor};
}

Result<View> Settled(Tracer& tracer, const View& x) {
  if (x.factor == 1) return x;
  HEARTH_ASSIGN(const ValueId scaled, tracer.rows().Read(x));
  return ShapedLike(scaled, x);
}

Result<View> Activated(Tracer& tracer, const View& x, const char* function) {
  RowGraph& rows = tracer.rows();
  HEARTH_ASSIGN(const ValueId input, rows.Read(x));
  return ShapedLike(
      rows.Emit(op::kActivation, {input}, rows.Width(input), {{"function", function}}), x);
}

Result<View> CombineViews(Tracer& tracer, std::string_view op, const View& x, const View& y) {
  HEARTH_ASSIGN(const ValueId left, tracer.rows().Read(x));
  View right = y;
  HEARTH_ASSIGN(right.labels, Expand(tracer.call(), y.labels, x.labels.shape()));
  HEARTH_REQUIRE(x.Tokens() == right.Tokens(), "it mixes the values of several tokens");
  HEARTH_ASSIGN(const ValueId result, tracer.rows().EmitBinary(op, left, right));
  return ShapedLike(result, x);
}

Result<View> CombineWithConstant(Tracer& tracer, std::string_view op, const View& x,
                                 const Tensor& floats) {
  HEARTH_ASSIGN(const ValueId left, tracer.rows().Read(x));
  HEARTH_ASSIGN(const ValueId right, RepeatingVector(tracer, x, floats));
  return ShapedLike(tracer.rows().Emit(op, {left, right}, tracer.rows().Width(left)), x);
}

Result<View> CombineWithNumber(Tracer& tracer, std::string_view op, const View& x, float number) {
  return CombineWithConstant(tracer, op, x, Tensor::Of<float>({}, {number}));
}

Result<View> CombineWithInput(Tracer& tracer, std::string_view op, const View& x, size_t input) {
  if (!tracer.IsData(input) && !tracer.TokenAxis(input)) {
    HEARTH_ASSIGN(const Tensor constant, tracer.ConstantAt(input));
    return CombineWithConstant(tracer, op, x, constant);
  }
  HEARTH_ASSIGN(const View y, tracer.ViewOrTableAt(input));
  return CombineViews(tracer, op, x, y);
}

Result<View> WithBias(Tracer& tracer, const View& x, size_t input) {
  return tracer.Has(input) ? CombineWithInput(tracer, op::kAdd, x, input) : x;
}

}  // namespace hearth
