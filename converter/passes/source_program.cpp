#include "converter/passes/source_program.h"

#include <algorithm>

#include "converter/graph/describe.h"
#include "converter/quantize/pack.h"
#include "engine/generic/ops/qlinear.h"

namespace hearth {

Result<GenericProgram> SourceProgram(const Graph& graph, const OperatorSet& operators,
                                     const OpContext& context) {
  const auto described =
      std::make_shared<const DescribedGraph>(DescribeGraph(graph, GraphKind::kGeneric));
  const GraphInfo& info = described->graph;
  const auto constants = [&graph, &context, &info, described](int id) -> Result<Tensor> {
    const Value& value = graph.values[described->sources[info.values[id].tensor]];
    if (value.matrix) return AsPackedTensor(*value.matrix, true, context);
    HEARTH_ASSIGN(const Tensor tensor, value.constant->ToTensor(context.memory));
    return tensor.WithType(value.type);
  };
  return GenericProgram::Build(info, operators, constants);
}

Result<Tensor> AsPackedTensor(const Matrix& matrix, bool filled, const OpContext& context) {
  struct Owned : Weights {
    Tensor panels;
  };
  const auto weights = std::make_shared<Owned>(Owned{{matrix.rows(), matrix.columns()}});
  if (filled) {
    Tensor& panels = weights->panels;
    const auto bytes = static_cast<int64_t>(weights->float_bytes());
    HEARTH_ASSIGN(panels, context.memory.Allocate(ElementType::kUint8, {bytes}));
    std::fill_n(panels.data(), bytes, std::byte{});
    HEARTH_TRY(PackMatrix(matrix, std::nullopt, *context.threads, {panels.data(), panels.bytes()}));
    weights->floats = panels.data<float>();
  }
  return Tensor::Packed({matrix.rows(), matrix.columns()}, weights);
}

bool RoundsValues(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    const auto to = static_cast<ElementType>(node.Int("to", 0));
    return (node.op == "Cast" && IsFloat(to) && BitsOf(to) == 16) ||
           node.op.ends_with("QuantizeLinear") || node.op.ends_with("DynamicQuantizeMatMul") ||
           QLinearFormOf(node);
  });
}

}  // namespace hearth
