// A mixture of experts, and the operators of its router. Each works on a token's whole row.
#include "converter/lift/tracer.h"
#include "engine/matmul/expert_bank.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

struct WholeRows {
  ValueId rows;
  std::vector<int> tokens;  // In the order in which the tensor has them.
};

// Of an input whose last axis is all that it has of a token.
Result<WholeRows> RowsAt(Tracer& tracer, size_t input) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(input));
  HEARTH_REQUIRE(x.labels.rank() > 0 && x.labels.size() > 0, "its input {} is empty", input);
  HEARTH_ASSIGN(std::vector<int> tokens, TokensOfStretches(x, x.labels.dim(-1)));
  HEARTH_ASSIGN(const ValueId rows, tracer.rows().Read(x));
  HEARTH_REQUIRE(tracer.rows().Width(rows) == x.labels.dim(-1),
                 "it works on several rows of each token");
  return WholeRows{rows, std::move(tokens)};
}

Result<WholeRows> RowsAlong(Tracer& tracer, int64_t axis) {
  HEARTH_REQUIRE(axis == -1 || axis == tracer.Probed(0).rank() - 1,
                 "it works along an axis other than the last");
  return RowsAt(tracer, 0);
}

Status GiveRows(Tracer& tracer, ValueId rows, const Shape& shape, const WholeRows& like,
                size_t output = 0) {
  return tracer.Give(ViewOfRows(rows, shape, like.tokens, tracer.rows().Width(rows)), output);
}

Status Softmax(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(const WholeRows x, RowsAlong(tracer, node.Int("axis", node.opset < 13 ? 1 : -1)));
  return GiveRows(tracer, tracer.rows().Emit(op::kSoftmax, {x.rows}, tracer.rows().Width(x.rows)),
                  tracer.OutputShape(), x);
}

Status ReduceSum(Tracer& tracer) {
  const auto listed = tracer.node().Ints("axes");
  std::vector<int64_t> axes(listed.begin(), listed.end());
  if (tracer.Has(1)) {
    HEARTH_ASSIGN(const Tensor given, tracer.ConstantAt(1));
    axes = given.Ints();
  }
  HEARTH_REQUIRE(axes.size() == 1, "it does not sum along one axis");
  HEARTH_ASSIGN(const WholeRows x, RowsAlong(tracer, axes[0]));
  return GiveRows(tracer, tracer.rows().Emit(op::kSum, {x.rows}, 1), tracer.OutputShape(), x);
}

Status TopK(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(const WholeRows x, RowsAlong(tracer, node.Int("axis", -1)));
  HEARTH_ASSIGN(const Tensor given,
                tracer.Has(1) ? tracer.ConstantAt(1) : Tensor::Of<int64_t>({}, {node.Int("k", 0)}));
  const int k = static_cast<int>(given.Int());
  HEARTH_REQUIRE(node.Int("largest", 1) != 0 && k > 0, "it does not pick the largest values");
  Shape shape = tracer.Probed(0).shape();
  shape.back() = k;
  const ValueId indices = tracer.rows().Emit(op::kTopK, {x.rows}, k, {{"k", IntAttribute(k)}});
  HEARTH_TRY(GiveRows(tracer, indices, shape, x, 1));
  return GiveRows(tracer, tracer.rows().Emit(op::kTake, {x.rows, indices}, k), shape, x);
}

Status GatherElements(Tracer& tracer) {
  HEARTH_ASSIGN(const WholeRows x, RowsAlong(tracer, tracer.node().Int("axis", 0)));
  HEARTH_ASSIGN(const WholeRows indices, RowsAt(tracer, 1));
  HEARTH_REQUIRE(x.tokens == indices.tokens, "it mixes the values of several tokens");
  return GiveRows(
      tracer,
      tracer.rows().Emit(op::kTake, {x.rows, indices.rows}, tracer.rows().Width(indices.rows)),
      tracer.OutputShape(), x);
}

Status Experts(Tracer& tracer) {
  std::vector<ValueId> inputs = tracer.node().inputs;
  HEARTH_ASSIGN(const WholeRows x, RowsAt(tracer, expert_input::kX));
  inputs[expert_input::kX] = x.rows;
  for (const int input : {expert_input::kShares, expert_input::kChoices}) {
    HEARTH_ASSIGN(const WholeRows routing, RowsAt(tracer, input));
    HEARTH_REQUIRE(routing.tokens == x.tokens, "it mixes the values of several tokens");
    inputs[input] = routing.rows;
  }
  return GiveRows(tracer,
                  tracer.rows().Emit(op::kExperts, std::move(inputs), tracer.rows().Width(x.rows),
                                     tracer.node().attributes),
                  tracer.OutputShape(), x);
}

constexpr std::pair<std::string_view, LiftFunction> kRoutingLifts[] = {
    {"GatherElements", GatherElements},
    {"ReduceSum", ReduceSum},
    {"Softmax", Softmax},
    {"TopK", TopK},
    {op::kExperts, Experts},
};

}  // namespace

LiftTable RoutingLifts() { return kRoutingLifts; }

}  // namespace hearth
