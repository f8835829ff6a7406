// Takes apart the operators into which ONNX Runtime's optimizer fuses a BERT, so that their weights
// are packed and quantized like any others.
#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

ValueId Emit(Rewriter& rewriter, std::string_view op, std::vector<ValueId> inputs,
             Attributes attributes = {}) {
  return rewriter.Emit(op, std::move(inputs), std::nullopt, std::move(attributes));
}

ValueId Ints(Rewriter& rewriter, Shape shape, const std::vector<int64_t>& values) {
  return rewriter.AddConstant(Constant::Of(ElementType::kInt64, std::move(shape), values));
}

Status LowerEmbedding(Rewriter& rewriter) {
  enum Input { kIds, kSegments, kWords, kPlaces, kKinds, kGamma, kBeta, kMask, kPositions };
  const Node& node = rewriter.node();
  const ValueId ids = node.Input(kIds);
  ValueId positions = node.Input(kPositions);
  if (positions == kNone) {
    const ValueId one = Ints(rewriter, {}, {1});
    const ValueId length = Emit(rewriter, "Gather", {Emit(rewriter, "Shape", {ids}), one});
    positions = Emit(rewriter, "Range", {Ints(rewriter, {}, {0}), length, one});
  }
  ValueId sum = Emit(rewriter, "Gather", {node.Input(kWords), ids});
  for (const auto& [table, indices] :
       {std::pair{node.Input(kPlaces), positions}, {node.Input(kKinds), node.Input(kSegments)}}) {
    if (table == kNone && indices == kNone) continue;
    sum = Emit(rewriter, "Add", {sum, Emit(rewriter, "Gather", {table, indices})});
  }
  rewriter.Replace(2, sum);
  rewriter.Replace(
      0, Emit(rewriter, "LayerNormalization", {sum, node.Input(kGamma), node.Input(kBeta)},
              {{"epsilon", FloatAttribute(node.Float("epsilon", 1e-12f))}}));
  // Each row's count of unmasked tokens, which is zero without a mask.
  const ValueId mask =
      node.Input(kMask) != kNone ? node.Input(kMask) : Emit(rewriter, "Sub", {ids, ids});
  rewriter.Replace(1, Emit(rewriter, "ReduceSum", {mask, Ints(rewriter, {1}, {1})},
                           {{"keepdims", IntAttribute(0)}}));
  return {};
}

}  // namespace

Status LowerBert(Graph& graph) {
  const Rule rules[] = {{Op("com.microsoft.EmbedLayerNormalization", {Any()}),
                         LowerEmbedding,
                         {"epsilon", "mask_index_type"}}};
  return Rewrite(graph, rules, DeadNodes::kKeep);
}

}  // namespace hearth
