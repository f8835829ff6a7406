#include "engine/runtime/program.h"

#include "engine/ops/operators.h"
#include "engine/runtime/memory_plan.h"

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

Result<Program> Program::Build(const PackageDescription& description, const std::byte* weights) {
  if (!description.generation || description.graphs.size() != 1 ||
      ValueOf(description.graphs[0].inputs, Role::kTokens) == kNone ||
      ValueOf(description.graphs[0].outputs, Role::kLogits) == kNone) {
    return Fail(ErrorCode::kUnsupported, "the package is not a language model");
  }
  const GraphInfo& graph = description.graphs[0];
  HEARTH_ASSIGN(const MemoryPlan plan, PlanMemory(graph));
  GraphContext context{graph, description.tensors, weights, plan.rows,
                       description.generation->context_length};
  std::vector<Instruction> instructions;
  for (const NodeInfo& node : graph.nodes) {
    HEARTH_ASSIGN(auto op, BuildOperator(node, context));
    instructions.push_back({std::move(op), Label(node, plan), &node});
    for (const int id : node.outputs) {
      instructions.back().outputs.emplace_back(&graph.values[id].name, *plan.rows[id]);
    }
  }
  const std::optional<Rows>& logits = plan.rows[ValueOf(graph.outputs, Role::kLogits)];
  if (!logits || logits->set != RowSet::kSampled || context.attention_layers == 0) {
    return Fail(ErrorCode::kBadFile, "the graph is not a decoder's");
  }
  if (logits->width > context.embedded_tokens) {
    return Fail(ErrorCode::kBadFile, "the graph has logits for {} tokens but embeds only {}",
                logits->width, context.embedded_tokens);
  }
  return Program{std::move(instructions), plan.floats_per_row, *logits, context.attention_layers,
                 context.page_bytes};
}

}  // namespace hearth
