// Rewrites that only pick or relabel a value, and so read no weight.
#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

template <size_t kInput>
Status Forward(Rewriter& rewriter) {
  if (rewriter.node().Input(kInput) == kNone) return Leave();
  rewriter.Replace(0, rewriter.node().inputs[kInput]);
  return {};
}

Status GiveConstant(Rewriter& rewriter, Constant constant) {
  rewriter.Replace(
      0, rewriter.AddConstant(std::move(constant), rewriter.value(rewriter.node().inputs[0]).type));
  return {};
}

ElementType CastTarget(const Node& node) { return static_cast<ElementType>(node.Int("to", 0)); }

// Only where that rounds nothing.
Status FoldFloatCast(Rewriter& rewriter) {
  HEARTH_ASSIGN(Constant input, rewriter.ConstantAt(0));
  const ElementType to = CastTarget(rewriter.node());
  if (HeldAs(input.type) != ElementType::kFloat32 ||
      (to != ElementType::kFloat32 && to != input.type))
    return Leave();
  rewriter.Replace(0, rewriter.AddConstant(std::move(input), to));
  return {};
}

Status NameCastType(Rewriter& rewriter) {
  const ElementType to = rewriter.value(rewriter.node().inputs[1]).type;
  if (BitsOf(to) == 0) return Leave();
  rewriter.Replace(0, rewriter.Emit("Cast", {rewriter.node().inputs[0]}, std::nullopt,
                                    {{"to", IntAttribute(static_cast<int>(to))}}));
  return {};
}

Status FoldTranspose(Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant input, rewriter.ConstantAt(0));
  const auto order = rewriter.node().Ints("perm");
  if (input.shape.size() != 2 || HeldAs(input.type) != ElementType::kFloat32 ||
      (!order.empty() && Shape(order.begin(), order.end()) != Shape{1, 0})) {
    return Leave();
  }
  return GiveConstant(rewriter, input.Transpose());
}

Status FoldReshape(Rewriter& rewriter) {
  HEARTH_ASSIGN(Constant input, rewriter.ConstantAt(0));
  HEARTH_ASSIGN(const Constant target, rewriter.ConstantAt(1));
  if (input.transposed || target.load_error || target.type != ElementType::kInt64 ||
      input.size() == 0)
    return Leave();
  HEARTH_ASSIGN(const Tensor shaped,
                Reshape(Tensor::ShapeOnly(input.type, input.shape), target.Ints()));
  input.shape = shaped.shape();
  return GiveConstant(rewriter, std::move(input));
}

// One of a stack of matrices, such as the weights of all experts, as a stack of one.
Constant OneOfStack(Constant stack, int64_t index) {
  const size_t bytes = stack.bytes.size() / std::exchange(stack.shape[0], 1);
  stack.name += fmt::format("[{}]", index);
  stack.bytes = stack.bytes.subspan(index * bytes, bytes);
  return stack;
}

Result<Constant> StackAt(const Rewriter& rewriter) {
  HEARTH_ASSIGN(Constant stack, rewriter.ConstantAt(0));
  if (stack.shape.size() != 3 || !IsFloat(stack.type) || rewriter.node().Int("axis", 0) != 0)
    return Leave();
  return stack;
}

Status FoldUnstacking(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Constant stack, StackAt(rewriter));
  const int64_t parts = std::ssize(node.outputs);
  if (stack.shape[0] != parts || node.Input(1) != kNone || node.Int("num_outputs", parts) != parts)
    return Leave();
  const ElementType type = rewriter.value(node.inputs[0]).type;
  for (int64_t index = 0; index < parts; ++index)
    rewriter.Replace(index, rewriter.AddConstant(OneOfStack(stack, index), type));
  return {};
}

Status FoldPickFromStack(Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant stack, StackAt(rewriter));
  HEARTH_ASSIGN(const Constant index, rewriter.ConstantAt(1));
  if (index.load_error || index.type != ElementType::kInt64 || index.shape != Shape{1} ||
      index.StoredInt(0) < 0 || index.StoredInt(0) >= stack.shape[0])
    return Leave();
  return GiveConstant(rewriter, OneOfStack(stack, index.StoredInt(0)));
}

Status FoldFirstAxis(Rewriter& rewriter) {
  HEARTH_ASSIGN(Constant input, rewriter.ConstantAt(0));
  HEARTH_ASSIGN(const Constant axes, rewriter.ConstantAt(1));
  if (axes.load_error || axes.type != ElementType::kInt64 || axes.Ints() != Shape{0} ||
      input.shape.size() != 3 || input.shape[0] != 1)
    return Leave();
  input.shape.erase(input.shape.begin());
  return GiveConstant(rewriter, std::move(input));
}

Result<bool> KnownCondition(const Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant condition, rewriter.ConstantAt(0));
  if (condition.load_error || condition.type != ElementType::kBool || condition.size() != 1)
    return Leave();
  return condition.StoredInt(0) != 0;
}

// The branch that is not taken loses its only reader, the merge.
Status FoldGate(Rewriter& rewriter) {
  HEARTH_TRY(KnownCondition(rewriter));
  return Forward<1>(rewriter);
}

Status FoldMerge(Rewriter& rewriter) {
  HEARTH_ASSIGN(const bool condition, KnownCondition(rewriter));
  return condition ? Forward<1>(rewriter) : Forward<2>(rewriter);
}

Status DropFloatCast(Rewriter& rewriter) {
  const ElementType from = rewriter.value(rewriter.node().inputs[0]).type;
  return HeldAs(from) == ElementType::kFloat32 &&
                 HeldAs(CastTarget(rewriter.node())) == ElementType::kFloat32
             ? Forward<0>(rewriter)
             : Leave();
}

}  // namespace

Status FoldViews(Graph& graph) {
  const Rule rules[] = {
      {Op("Identity", {Const()}), Forward<0>},
      {Op("Cast", {Const()}), FoldFloatCast, {"to", "saturate"}},
      {Op("CastLike", {Any(), Any()}), NameCastType, {"saturate"}},
      {Op("Transpose", {Const()}), FoldTranspose, {"perm"}},
      {Op("Reshape", {Const(), Const()}), FoldReshape, {"allowzero"}},
      {Op("Split", {Const()}), FoldUnstacking, {"axis", "num_outputs"}},
      {Op("Gather", {Const(), Const()}), FoldPickFromStack, {"axis"}},
      {Op("Squeeze", {Const(), Const()}), FoldFirstAxis},
      {Op(op::kGate, {Any(), Const()}), Forward<1>, {"when"}},
  };
  HEARTH_TRY(FoldBranches(graph));
  return Rewrite(graph, rules);
}

Status FoldBranches(Graph& graph) {
  const Rule rules[] = {{Op(op::kGate, {}), FoldGate, {"when"}}, {Op(op::kMerge, {}), FoldMerge}};
  return Rewrite(graph, rules);
}

Status DropFloatCasts(Graph& graph) {
  const Rule rules[] = {
      {Op("Identity", {Any()}), Forward<0>},
      {Op("Cast", {Any()}), DropFloatCast, {"to", "saturate"}},
  };
  return Rewrite(graph, rules);
}

}  // namespace hearth
