#include <algorithm>
#include <cmath>

#include "converter/graph/rewriter.h"
#include "converter/passes/encoder_passes.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/strides.h"

namespace hearth {
namespace {

// A value as another one, transposed and scaled.
struct Operand {
  ValueId base;
  Shape axes;  // Empty if it is not transposed.
  float factor = 1;
};

const Node* ProducerOf(const Rewriter& rewriter, ValueId id, std::string_view op) {
  const Node* node = id == kNone ? nullptr : rewriter.Producer(id);
  return node != nullptr && node->op == op ? node : nullptr;
}

// A constant of one element that adds no axis to a matrix. Doubles keep their own arithmetic.
std::optional<float> ScalarOf(const Rewriter& rewriter, ValueId id) {
  const auto& constant = rewriter.value(id).constant;
  if (!constant || constant->load_error || constant->size() != 1 || constant->shape.size() > 1 ||
      HeldAs(constant->type) != ElementType::kFloat32) {
    return std::nullopt;
  }
  return constant->Floats()[0];
}

// Looks through multiplications and divisions by scalars.
void Unscale(const Rewriter& rewriter, Operand& operand) {
  for (const Node* node = rewriter.Producer(operand.base);
       node != nullptr && (node->op == "Mul" || node->op == "Div");
       node = rewriter.Producer(operand.base)) {
    const size_t side = node->op == "Mul" && ScalarOf(rewriter, node->inputs[0]) ? 0 : 1;
    const std::optional<float> scalar = ScalarOf(rewriter, node->inputs[side]);
    if (!scalar) return;
    operand.factor = node->op == "Mul" ? operand.factor * *scalar : operand.factor / *scalar;
    operand.base = node->inputs[1 - side];
  }
}

// Looks through transposes too.
Operand OperandOf(const Rewriter& rewriter, ValueId id, bool may_scale) {
  for (Operand operand{id};;) {
    if (may_scale) Unscale(rewriter, operand);
    const Node* node = ProducerOf(rewriter, operand.base, "Transpose");
    const auto order = node != nullptr ? node->Ints("perm") : std::span<const int64_t>();
    const auto axes = CheckAxes(order, static_cast<int>(order.size()));
    if (order.empty() || !axes || (!operand.axes.empty() && operand.axes.size() != order.size()))
      return operand;
    for (int64_t& axis : operand.axes) axis = (*axes)[axis];
    if (operand.axes.empty()) operand.axes.assign(axes->begin(), axes->end());
    operand.base = node->inputs[0];
  }
}

// Exporters write softmaxes with casts to the type that they already have.
ValueId Uncast(const Rewriter& rewriter, ValueId id) {
  for (const Node* cast = ProducerOf(rewriter, id, "Cast");
       cast != nullptr && rewriter.value(cast->inputs[0]).type == ElementType::kFloat32 &&
       cast->Int("to", 0) == static_cast<int>(ElementType::kFloat32);
       cast = ProducerOf(rewriter, id, "Cast")) {
    id = cast->inputs[0];
  }
  return id;
}

// The x of Where(IsNaN(x), 0, x), or kNone.
ValueId BehindNanGuard(const Rewriter& rewriter, ValueId id) {
  const Node* choice = ProducerOf(rewriter, id, "Where");
  if (choice == nullptr || ScalarOf(rewriter, choice->inputs[1]) != 0) return kNone;
  const Node* test = ProducerOf(rewriter, choice->inputs[0], "IsNaN");
  return test != nullptr && test->inputs[0] == choice->inputs[2] ? test->inputs[0] : kNone;
}

bool IsAlongLastAxis(const Rewriter& rewriter, const Node& softmax) {
  const int64_t axis = softmax.Int("axis", softmax.opset < 13 ? 1 : -1);
  const Value& x = rewriter.value(softmax.inputs[0]);
  return axis == -1 || (x.fixed_rank && x.shape && axis == std::ssize(*x.shape) - 1);
}

// scale * product + bias
struct Scores {
  const Node* product;
  float scale;
  ValueId bias = kNone;
};

Result<Scores> ScoresOf(const Rewriter& rewriter, ValueId id) {
  const Node* sum = ProducerOf(rewriter, id, "Add");
  for (size_t side = 0; side < (sum != nullptr ? 2 : 1); ++side) {
    Operand scaled{sum != nullptr ? sum->inputs[side] : id};
    Unscale(rewriter, scaled);
    if (const Node* product = ProducerOf(rewriter, scaled.base, "MatMul"))
      return Scores{product, scaled.factor, sum != nullptr ? sum->inputs[1 - side] : kNone};
  }
  return Leave();
}

Status Fuse(Rewriter& rewriter, bool may_round) {
  const ValueId weights = Uncast(rewriter, rewriter.node().inputs[0]);
  const ValueId guarded = BehindNanGuard(rewriter, weights);
  const Node* softmax = ProducerOf(rewriter, guarded != kNone ? guarded : weights, "Softmax");
  // Weights that are also an output would be computed twice.
  if (softmax == nullptr || !IsAlongLastAxis(rewriter, *softmax) ||
      !rewriter.HasOneReader(rewriter.node().inputs[0])) {
    return Leave();
  }
  HEARTH_ASSIGN(const Scores scores, ScoresOf(rewriter, Uncast(rewriter, softmax->inputs[0])));
  const Operand q = OperandOf(rewriter, scores.product->inputs[0], /*may_scale=*/true);
  const Operand k = OperandOf(rewriter, scores.product->inputs[1], /*may_scale=*/true);
  const Operand v = OperandOf(rewriter, rewriter.node().inputs[1], /*may_scale=*/false);
  const float scale = q.factor * k.factor * scores.scale;
  if (!std::isnormal(scale)) return Leave();
  rewriter.Replace(
      0, rewriter.Emit(op::kAttention, {q.base, k.base, v.base, scores.bias}, std::nullopt,
                       {{"scale", FloatAttribute(scale)},
                        {"may_round", IntAttribute(may_round ? 1 : 0)},
                        {"zeros_blind_rows", IntAttribute(guarded != kNone ? 1 : 0)},
                        {"q_axes", q.axes},
                        {"k_axes", k.axes},
                        {"v_axes", v.axes}}));
  return {};
}

Status FuseLastTranspose(Rewriter& rewriter) {
  const ValueId attended = rewriter.node().inputs[0];
  const Node& attention = *rewriter.Producer(attended);
  if (!rewriter.HasOneReader(attended) || rewriter.node().Ints("perm").empty()) return Leave();
  Attributes attributes = attention.attributes;
  attributes["out_axes"] = rewriter.node().attributes.at("perm");
  rewriter.Replace(0, rewriter.Emit(op::kAttention, attention.inputs, std::nullopt, attributes));
  return {};
}

}  // namespace

Status FuseMaskedAttention(Graph& graph, bool may_round) {
  const Rule products[] = {{Op("MatMul", {Any(), Any()}),
                            [&](Rewriter& rewriter) { return Fuse(rewriter, may_round); }}};
  HEARTH_TRY(Rewrite(graph, products, DeadNodes::kKeep));
  const Rule transposes[] = {
      {Op("Transpose", {Op(op::kAttention, {})}), FuseLastTranspose, {"perm"}}};
  return Rewrite(graph, transposes, DeadNodes::kKeep);
}

}  // namespace hearth
