// Language models whose weights are integers behind ONNX's own quantization operators.
#include <algorithm>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

Result<bool> RemovesSome(Graph& graph, std::string_view op, std::span<const Rule> rules) {
  const auto count = [&] { return std::ranges::count(graph.nodes, op, &Node::op); };
  const auto before = count();
  if (before > 0) HEARTH_TRY(Rewrite(graph, rules));
  return count() < before;
}

Pattern Rounded(std::string_view label) { return Op("DynamicQuantizeLinear", {Any(label)}); }

Status MultiplyByDequantized(Rewriter& rewriter) {
  const Node& product = *rewriter.Producer(rewriter.Captured("product"));
  const ValueId weights = rewriter.Emit(
      "DequantizeLinear", {product.inputs[1], rewriter.Captured("scales"), product.Input(3)},
      std::nullopt, {{"axis", IntAttribute(-1)}});
  rewriter.Replace(0, rewriter.Emit("MatMul", {rewriter.Captured("x"), weights}));
  return {};
}

Status MultiplyUnrounded(Rewriter& rewriter) {
  rewriter.Replace(0, rewriter.Emit("MatMul", {rewriter.Captured("x"), rewriter.Captured("y")}));
  return {};
}

// Goes back over the transposes of a matrix, and counts them in `transposed`.
ValueId BeforeTransposes(const Rewriter& rewriter, ValueId id, bool& transposed) {
  for (const Node* node = rewriter.Producer(id); node != nullptr; node = rewriter.Producer(id)) {
    const auto order = node->Ints("perm");
    if (node->op != "Transpose" ||
        (!order.empty() && Shape(order.begin(), order.end()) != Shape{1, 0}))
      break;
    transposed = !transposed;
    id = node->inputs[0];
  }
  return id;
}

// What `dequantize` makes of `codes`, or the transpose of that.
Result<Matrix> ReadMatrix(const Rewriter& rewriter, const Node& dequantize, ValueId codes,
                          bool transposed) {
  bool swapped = false;
  codes = BeforeTransposes(rewriter, codes, swapped);
  const auto constant = [&](ValueId id) {
    return id != kNone ? rewriter.value(id).constant : nullptr;
  };
  const auto scales = constant(dequantize.Input(1)), zeros = constant(dequantize.Input(2));
  const int64_t axis = dequantize.Int("axis", 1), block = dequantize.Int("block_size", 0);
  if (!constant(codes) || !scales || (!zeros && dequantize.Input(2) != kNone) ||
      (swapped && block != 0) || axis < -2 || axis > 1) {
    return Leave();
  }
  return Matrix::FromLinear(*constant(codes),
                            {*scales, zeros ? std::optional(*zeros) : std::nullopt,
                             (axis % 2 != 0) != swapped ? 1 : 0, block},
                            transposed != swapped);
}

const Node* Dequantizer(const Rewriter& rewriter, size_t input, bool& transposed) {
  const Node* node =
      rewriter.Producer(BeforeTransposes(rewriter, rewriter.node().inputs[input], transposed));
  return node != nullptr && node->op == "DequantizeLinear" && node->Input(0) != kNone ? node
                                                                                      : nullptr;
}

Status KeepProduct(Rewriter& rewriter) {
  bool transposed = true;
  const Node* dequantize = Dequantizer(rewriter, 1, transposed);
  if (dequantize == nullptr) return Leave();
  HEARTH_ASSIGN(Matrix matrix,
                ReadMatrix(rewriter, *dequantize, dequantize->inputs[0], transposed));
  rewriter.Replace(0, rewriter.Emit(op::kDense, {rewriter.node().inputs[0],
                                                 rewriter.AddMatrix(std::move(matrix))}));
  return {};
}

Status EmitLookup(Rewriter& rewriter, const Node& dequantize, Matrix table) {
  const int64_t type =
      dequantize.Int("output_dtype", static_cast<int>(rewriter.value(dequantize.inputs[1]).type));
  rewriter.Replace(
      0,
      rewriter.Emit(op::kLookup, {rewriter.Captured("ids"), rewriter.AddMatrix(std::move(table))},
                    std::nullopt, {{"dtype", IntAttribute(type)}}));
  return {};
}

Status KeepTable(Rewriter& rewriter) {
  bool transposed = false;
  const Node* dequantize = Dequantizer(rewriter, 0, transposed);
  if (dequantize == nullptr || rewriter.node().Int("axis", 0) != 0) return Leave();
  HEARTH_ASSIGN(Matrix table, ReadMatrix(rewriter, *dequantize, dequantize->inputs[0], transposed));
  return EmitLookup(rewriter, *dequantize, std::move(table));
}

// Rows that are dequantized after they are looked up.
Status KeepGatheredTable(Rewriter& rewriter) {
  const Node& dequantize = rewriter.node();
  const Node& gather = *rewriter.Producer(dequantize.inputs[0]);
  HEARTH_ASSIGN(const Constant scale, rewriter.ConstantAt(1));
  if (scale.size() != 1 || gather.Int("axis", 0) != 0) return Leave();
  HEARTH_ASSIGN(Matrix table, ReadMatrix(rewriter, dequantize, gather.inputs[0], false));
  return EmitLookup(rewriter, dequantize, std::move(table));
}

}  // namespace

Result<bool> UnroundActivations(Graph& graph) {
  const auto scaled = [](Pattern right, Pattern right_scale) {
    const Pattern product =
        Op("MatMulInteger", {Rounded("x"), std::move(right), Rounded("x")}, "product");
    return Op("Mul", {Op("Cast", {product}), Op("Mul", {Rounded("x"), std::move(right_scale)})});
  };
  const Rule rules[] = {{scaled(Rounded("y"), Rounded("y")), MultiplyUnrounded},
                        {scaled(Any(), Const("scales")), MultiplyByDequantized}};
  return RemovesSome(graph, "MatMulInteger", rules);
}

Result<bool> KeepQuantizedWeights(Graph& graph) {
  const Rule rules[] = {{Op("MatMul", {Any(), Any()}), KeepProduct},
                        {Op("Gather", {Any(), Any("ids")}), KeepTable, {"axis"}},
                        {Op("DequantizeLinear", {Op("Gather", {Any(), Any("ids")})}),
                         KeepGatheredTable,
                         {"axis", "output_dtype"}}};
  return RemovesSome(graph, "DequantizeLinear", rules);
}

}  // namespace hearth
