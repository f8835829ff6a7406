#include "engine/fused/plan/fused_program.h"

#include "engine/fused/plan/memory_plan.h"
#include "engine/fused/plan/readers.h"

namespace hearth {
namespace {

std::string Label(const NodeInfo& node, const MemoryPlan& plan) {
  std::string label = node.op.substr(node.op.find('.') + 1);
  if (node.op != op::kLinear) return label;
  int width = 0;
  for (const int id : node.outputs) width += plan.rows[id]->width;
  return fmt::format("{} {} to {}", label, plan.rows[node.inputs[0]]->width, width);
}

int RowWidth(const GraphInfo& graph, const MemoryPlan& plan) {
  const auto reads_tokens = [&](const NodeInfo& node) {
    return std::ranges::count(node.inputs, graph.inputs[0].value) > 0;
  };
  const auto first = std::ranges::find_if(graph.nodes, reads_tokens);
  if (std::ranges::count_if(graph.nodes, reads_tokens) != 1 || first->op != op::kEmbed) return 0;
  return plan.rows[first->outputs[0]]->width;
}

bool FillsCrossPages(const FusedProgram& cross_kv, const PageLayout& layout) {
  bool fits =
      cross_kv.encoder_output && cross_kv.floats_per_row[static_cast<int>(RowSet::kSampled)] == 0 &&
      cross_kv.Layout(KvType::kF32).MostBytes(1, 1) == 0 && cross_kv.cross_pages.layers.empty() &&
      cross_kv.outputs.size() == 2 * layout.layers.size();
  for (size_t index = 0; fits && index < cross_kv.outputs.size(); ++index) {
    const PageLayout::Layer& layer = layout.layers[index / 2];
    fits = cross_kv.outputs[index].width == layer.heads * layer.head_size;
  }
  return fits;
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
  for (const NodeInfo& node : graph.nodes) {
    if (node.op == op::kPagedAttention && node.Int("window", 0) == 0)
      context.kv_layers[{node.Input(1), node.Input(2)}].slides = false;
  }
  std::vector<Instruction> instructions;
  for (const NodeInfo& node : graph.nodes) {
    HEARTH_ASSIGN(auto operation, ReadOperation(node, context));
    instructions.push_back({std::move(operation), Label(node, plan), &node});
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
  return FusedProgram{.instructions = std::move(instructions),
                      .floats_per_row = plan.floats_per_row,
                      .encoder_output = plan.rows[graph.inputs[0].value],
                      .outputs = std::move(outputs),
                      .embedded_tokens = context.embedded_tokens,
                      .row_width = RowWidth(graph, plan),
                      .pages = std::move(context.pages),
                      .window_pages = std::move(context.window_pages),
                      .cross_pages = std::move(context.cross_pages),
                      .window = context.window,
                      .short_context = context.short_context,
                      .recomputes_at_switch = description.generation->recomputes_at_switch,
                      .state_floats = context.state_floats,
                      .draft_floats = context.draft_floats,
                      .package = package};
}

SequenceLayout FusedProgram::Layout(KvType type) const {
  return {.page_bytes = pages.bytes[static_cast<int>(type)],
          .window_page_bytes = window_pages.bytes[static_cast<int>(type)],
          .window = window,
          .state_bytes = state_floats * sizeof(float),
          .short_context = short_context,
          .recomputes_at_switch = recomputes_at_switch};
}

Status FusedProgram::CheckDecoder(bool has_cross_attention) const {
  if (encoder_output || outputs.size() != 1 || logits().set != RowSet::kSampled ||
      Layout(KvType::kF32).MostBytes(1, 1) == 0 ||
      cross_pages.layers.empty() == has_cross_attention) {
    return Fail(ErrorCode::kBadFile, "the graph is not a decoder's");
  }
  if (logits().width > embedded_tokens) {
    return Fail(ErrorCode::kBadFile, "the graph has logits for {} tokens but embeds only {}",
                logits().width, embedded_tokens);
  }
  return {};
}

Result<CrossPrograms> CrossPrograms::Build(const PackageDescription& description,
                                           const TaskInfo& task, const Package* package) {
  HEARTH_ASSIGN(FusedProgram cross_kv,
                FusedProgram::Build(description, description.graphs[task.first], package));
  HEARTH_ASSIGN(FusedProgram decoder,
                FusedProgram::Build(description, description.graphs[task.main], package));
  HEARTH_TRY(decoder.CheckDecoder(/*has_cross_attention=*/true));
  if (!FillsCrossPages(cross_kv, decoder.cross_pages))
    return Fail(ErrorCode::kBadFile, "the decoder's graphs do not fit together");
  return CrossPrograms{std::move(cross_kv), std::move(decoder)};
}

}  // namespace hearth
