#include "engine/fused/cpu/fused_program.h"

#include "engine/fused/cpu/operators.h"
#include "engine/fused/plan/memory_plan.h"

namespace hearth {
namespace {

std::string Label(const NodeInfo& node, const MemoryPlan& plan) {
  std::string label = node.op.substr(node.op.find('.') + 1);
  if (node.op != op::kLinear) return label;
  int width = 0;
  for (const int id : node.outputs) width += plan.rows[id]->width;
  return fmt::format("{} {} to {}", label, plan.rows[node.inputs[0]]->width, width);
}

}  // namespace

Result<FusedProgram> FusedProgram::Build(const PackageDescription& description,
                                         const GraphInfo& graph, const Package* package) {
  if (!description.generation || graph.kind != GraphKind::kFused || graph.inputs.size() != 1) {
    return Fail(ErrorCode::kUnsupported, "the package is not a language model");
  }
  HEARTH_ASSIGN(const MemoryPlan plan, PlanMemory(graph));
  GraphContext context{graph, description.tensors, package, plan.rows,
                       description.generation->context_length};
  std::vector<Instruction> instructions;
  for (const NodeInfo& node : graph.nodes) {
    HEARTH_ASSIGN(auto op, BuildOperator(node, context));
    instructions.push_back({std::move(op), Label(node, plan), &node});
    for (const int id : node.outputs) {
      instructions.back().outputs.emplace_back(&graph.values[id].name, *plan.rows[id]);
    }
  }
  std::vector<Rows> outputs;
  for (const Port& port : graph.outputs) {
    const std::optional<Rows>& rows = plan.rows[port.value];
    if (!rows) return Fail(ErrorCode::kBadFile, "nothing makes an output of the graph");
    outputs.push_back(*rows);
  }
  return FusedProgram{std::move(instructions),          plan.floats_per_row,
                      plan.rows[graph.inputs[0].value], std::move(outputs),
                      context.embedded_tokens,          std::move(context.pages),
                      std::move(context.cross_pages),   package};
}

Status FusedProgram::CheckDecoder(bool has_cross_attention) const {
  if (encoder_output || outputs.size() != 1 || logits().set != RowSet::kSampled ||
      pages.layers.empty() || cross_pages.layers.empty() == has_cross_attention) {
    return Fail(ErrorCode::kBadFile, "the graph is not a decoder's");
  }
  if (logits().width > embedded_tokens) {
    return Fail(ErrorCode::kBadFile, "the graph has logits for {} tokens but embeds only {}",
                logits().width, embedded_tokens);
  }
  return {};
}

}  // namespace hearth
