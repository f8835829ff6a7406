// Operators along the last axis, which routers are made of, and a mixture of experts.
#include <cmath>

#include "converter/lift/elementwise.h"
#include "converter/lift/tracer.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/matmul/expert_bank.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// A tensor whose last axis is within one token. A token may have several such groups.
struct Groups {
  ValueId rows;
  std::vector<int> tokens;  // Of each group, in the order in which the tensor has them.
  int size;
  int count;  // For each token.
};

Result<Groups> GroupsOf(Tracer& tracer, const View& x) {
  HEARTH_REQUIRE(x.labels.rank() > 0 && x.labels.size() > 0, "an input is empty");
  const int size = static_cast<int>(x.labels.dim(-1));
  HEARTH_ASSIGN(std::vector<int> tokens, TokensOfStretches(x, size));
  HEARTH_ASSIGN(const ValueId rows, tracer.rows().Read(x));
  return Groups{rows, std::move(tokens), size, tracer.rows().Width(rows) / size};
}

Result<Groups> GroupsAlong(Tracer& tracer, size_t input, int64_t axis) {
  HEARTH_REQUIRE(axis == -1 || axis == tracer.Probed(input).rank() - 1,
                 "it works along an axis other than the last");
  HEARTH_ASSIGN(const View x, tracer.ViewAt(input));
  return GroupsOf(tracer, x);
}

// Emits an operator that gives `size` elements for each group.
ValueId EmitOnGroups(Tracer& tracer, std::string_view op, const Groups& x, int size,
                     ValueId second = kNone, Attributes attributes = {}) {
  if (x.count > 1) attributes["groups"] = IntAttribute(x.count);
  std::vector<ValueId> inputs = {x.rows};
  if (second != kNone) inputs.push_back(second);
  return tracer.rows().Emit(op, std::move(inputs), x.count * size, std::move(attributes));
}

View ViewOfGroups(Tracer& tracer, ValueId rows, const Shape& shape, const Groups& like) {
  return ViewOfRows(rows, shape, like.tokens, tracer.rows().Width(rows) / like.count);
}

Status Softmax(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(const Groups x, GroupsAlong(tracer, 0, node.Int("axis", node.opset < 13 ? 1 : -1)));
  return tracer.Give(
      ViewOfGroups(tracer, EmitOnGroups(tracer, op::kSoftmax, x, x.size), tracer.OutputShape(), x));
}

ValueId EmitTopK(Tracer& tracer, const Groups& x, int k) {
  return EmitOnGroups(tracer, op::kTopK, x, k, kNone, {{"k", IntAttribute(k)}});
}

Status Reduce(Tracer& tracer) {
  const std::string& op = tracer.node().op;
  const auto listed = tracer.node().Ints("axes");
  std::vector<int64_t> axes(listed.begin(), listed.end());
  if (tracer.Has(1)) {
    HEARTH_ASSIGN(const Tensor given, tracer.ConstantAt(1));
    axes = given.Ints();
  }
  HEARTH_REQUIRE(axes.size() == 1, "it does not reduce one axis");
  HEARTH_REQUIRE(op != "ReduceMean" || IsFloat(tracer.Probed(0).type()), "it divides integers");
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  if (op == "ReduceSumSquare" || op == "ReduceL2") {
    HEARTH_ASSIGN(x, CombineViews(tracer, op::kMul, x, x));
  }
  HEARTH_ASSIGN(const int axis, CheckAxis(axes[0], x.labels.rank()));
  const Shape& shape = x.labels.shape();
  HEARTH_ASSIGN(
      x.labels,
      SwapAxes(tracer.call(),
               x.labels.WithShape({Extent(shape, 0, axis), shape[axis], Extent(shape, axis + 1)}),
               1, 2));
  HEARTH_ASSIGN(const Groups groups, GroupsOf(tracer, x));
  const ValueId rows = op == "ReduceMax"
                           ? EmitOnGroups(tracer, op::kTake, groups, 1, EmitTopK(tracer, groups, 1))
                           : EmitOnGroups(tracer, op::kSum, groups, 1);
  View y = ViewOfGroups(tracer, rows, tracer.OutputShape(), groups);
  if (op == "ReduceMean") y.factor = 1 / static_cast<float>(groups.size);
  HEARTH_ASSIGN(y, op == "ReduceL2" ? Activated(tracer, y, "sqrt") : y);
  return tracer.Give(y);
}

Status TopK(Tracer& tracer) {
  const Node& node = tracer.node();
  HEARTH_ASSIGN(const Groups x, GroupsAlong(tracer, 0, node.Int("axis", -1)));
  HEARTH_ASSIGN(const Tensor given,
                tracer.Has(1) ? tracer.ConstantAt(1) : Tensor::Of<int64_t>({}, {node.Int("k", 0)}));
  const int k = static_cast<int>(given.Int());
  HEARTH_REQUIRE(node.Int("largest", 1) != 0 && k > 0, "it does not pick the largest values");
  Shape shape = tracer.Probed(0).shape();
  shape.back() = k;
  const ValueId indices = EmitTopK(tracer, x, k);
  HEARTH_TRY(tracer.Give(ViewOfGroups(tracer, indices, shape, x), 1));
  return tracer.Give(
      ViewOfGroups(tracer, EmitOnGroups(tracer, op::kTake, x, k, indices), shape, x));
}

Status GatherElements(Tracer& tracer) {
  HEARTH_ASSIGN(const Groups x, GroupsAlong(tracer, 0, tracer.node().Int("axis", 0)));
  HEARTH_ASSIGN(const Groups indices, GroupsAlong(tracer, 1, -1));
  HEARTH_REQUIRE(x.tokens == indices.tokens, "it mixes the values of several tokens");
  const ValueId taken = EmitOnGroups(tracer, op::kTake, x, indices.size, indices.rows);
  return tracer.Give(ViewOfGroups(tracer, taken, tracer.OutputShape(), x));
}

// `size` elements for each group of indices: `off`, except where an index points. There it is the
// index's element of `marks`, or `on` if that is kNone.
Status GiveMarks(Tracer& tracer, const Groups& indices, int64_t size, double off, double on,
                 ValueId marks = kNone) {
  HEARTH_REQUIRE(size <= kMaxDimension / indices.count, "the fused path cannot mark these indices");
  const auto marked = [&](ValueId with) {
    const ValueId rows = EmitOnGroups(tracer, op::kMark, indices, static_cast<int>(size), with,
                                      {{"size", IntAttribute(size)}});
    return ViewOfGroups(tracer, rows, tracer.OutputShape(), indices);
  };
  View y = marked(marks);
  if (marks == kNone && on != 1) {
    HEARTH_ASSIGN(y, CombineWithNumber(tracer, op::kKeep, y, static_cast<float>(on)));
  }
  if (off == 0) return tracer.Give(y);
  HEARTH_ASSIGN(View rest, CombineWithNumber(tracer, op::kEqual, marked(kNone), 0));
  HEARTH_ASSIGN(rest, CombineWithNumber(tracer, op::kKeep, rest, static_cast<float>(off)));
  HEARTH_ASSIGN(y, CombineViews(tracer, op::kAdd, y, rest));
  return tracer.Give(y);
}

// As it marks the chosen experts, or their groups.
Status ScatterElements(Tracer& tracer) {
  const std::optional<double> off = tracer.UniformAt(0), on = tracer.UniformAt(2);
  HEARTH_REQUIRE(off && tracer.node().Text("reduction", "none") == "none",
                 "the fused path only scatters into a tensor of one number");
  HEARTH_ASSIGN(const Groups indices, GroupsAlong(tracer, 1, tracer.node().Int("axis", 0)));
  const int64_t size = tracer.OutputShape().back();
  HEARTH_REQUIRE(std::ssize(indices.tokens) * size == Extent(tracer.OutputShape(), 0),
                 "its indices do not cover its data");
  if (on) return GiveMarks(tracer, indices, size, *off, *on);
  HEARTH_ASSIGN(const Groups updates, GroupsAlong(tracer, 2, -1));
  HEARTH_REQUIRE(updates.tokens == indices.tokens, "it mixes the values of several tokens");
  return GiveMarks(tracer, indices, size, *off, 0, updates.rows);
}

Status OneHot(Tracer& tracer) {
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  const int64_t axis = tracer.node().Int("axis", -1);
  HEARTH_REQUIRE(axis == -1 || axis == x.labels.rank(),
                 "it works along an axis other than the last");
  HEARTH_TRY(tracer.ConstantAt(1));
  HEARTH_ASSIGN(const Tensor values, tracer.ConstantAt(2));
  x.labels = x.labels.WithShape({x.labels.size(), 1});
  HEARTH_ASSIGN(const Groups indices, GroupsOf(tracer, x));
  return GiveMarks(tracer, indices, tracer.OutputShape().back(), values.Number(0),
                   values.Number(1));
}

Status Experts(Tracer& tracer) {
  std::vector<ValueId> inputs = tracer.node().inputs;
  HEARTH_ASSIGN(const Groups x, GroupsAlong(tracer, expert_input::kX, -1));
  HEARTH_REQUIRE(x.count == 1, "it works on several rows of each token");
  inputs[expert_input::kX] = x.rows;
  for (const int input : {expert_input::kShares, expert_input::kChoices}) {
    HEARTH_ASSIGN(const Groups routing, GroupsAlong(tracer, input, -1));
    HEARTH_REQUIRE(routing.tokens == x.tokens, "it mixes the values of several tokens");
    inputs[input] = routing.rows;
  }
  const ValueId y =
      tracer.rows().Emit(op::kExperts, std::move(inputs), x.size, tracer.node().attributes);
  return tracer.Give(ViewOfGroups(tracer, y, tracer.OutputShape(), x));
}

constexpr std::pair<std::string_view, LiftFunction> kRoutingLifts[] = {
    {"GatherElements", GatherElements},
    {"OneHot", OneHot},
    {"ReduceL2", Reduce},
    {"ReduceMax", Reduce},
    {"ReduceMean", Reduce},
    {"ReduceSum", Reduce},
    {"ReduceSumSquare", Reduce},
    {"ScatterElements", ScatterElements},
    {"Softmax", Softmax},
    {"TopK", TopK},
    {op::kExperts, Experts},
};

}  // namespace

LiftTable RoutingLifts() { return kRoutingLifts; }

}  // namespace hearth
