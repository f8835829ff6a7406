#include <algorithm>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

Status Forward(Rewriter& rewriter) {
  rewriter.Replace(0, rewriter.node().inputs[0]);
  return {};
}

Status DropFloatCast(Rewriter& rewriter) {
  const auto to = static_cast<ElementType>(rewriter.node().Int("to", 0));
  if (!IsFloat(to)) return Fail(ErrorCode::kUnsupported, "it casts to {}", Name(to));
  return Forward(rewriter);
}

Status FoldTranspose(Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant input, rewriter.ConstantAt(0));
  const auto permutation = rewriter.node().Ints("perm");
  if (input.shape.size() != 2) return Fail(ErrorCode::kUnsupported, "its input is not a matrix");
  if (!permutation.empty() && permutation[0] == 0) return Forward(rewriter);
  rewriter.Replace(0, rewriter.AddConstant(input.Transpose()));
  return {};
}

Status FoldReshape(Rewriter& rewriter) {
  HEARTH_ASSIGN(Constant input, rewriter.ConstantAt(0));
  HEARTH_ASSIGN(const Constant target, rewriter.ConstantAt(1));
  if (input.transposed) return Fail(ErrorCode::kUnsupported, "it reshapes a transposed constant");
  Shape shape = target.Ints();
  if (rewriter.node().Int("allowzero", 0) == 0) {
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
      if (shape[axis] == 0) shape[axis] = input.shape[axis];
    }
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    *open = input.size() / std::max<int64_t>(ElementCount(shape).value_or(1), 1);
  }
  if (ElementCount(shape) != input.size()) {
    return Fail(ErrorCode::kBadFile, "{} does not fit the shape {}", Describe(input.shape),
                Describe(shape));
  }
  input.shape = shape;
  rewriter.Replace(0, rewriter.AddConstant(std::move(input)));
  return {};
}

}  // namespace

Status FoldConstants(Graph& graph) {
  const Rule rules[] = {
      {Op("Identity", {Any()}), Forward},
      {Op("Cast", {Any()}), DropFloatCast, {"to", "saturate"}},
      {Op("Transpose", {Const()}), FoldTranspose, {"perm"}},
      {Op("Reshape", {Const(), Const()}), FoldReshape, {"allowzero"}},
  };
  return Rewrite(graph, rules);
}

}  // namespace hearth
