#include "converter/tasks/gpu_parts.h"

#include <algorithm>

#include "converter/passes/evaluate.h"
#include "engine/fused/vulkan/step_summary.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/gpu/offload.h"
#include "engine/model/model.h"

namespace hearth {
namespace {

uint64_t FloatBytes(const Shape& shape) {
  return StorageBytes(ElementType::kFloat32, shape).value_or(0);
}

// The next three follow the conditions in engine/generic/ops/packed.cpp and attend.cpp. Each gives
// nullopt for a node that stays on the CPU.

std::optional<GpuTraffic> TrafficOfDense(const Graph& graph, const Node& node) {
  const Shape& out = *graph.values[node.outputs[0]].shape;
  const int64_t rows = ElementCount({out.begin(), out.end() - 1}).value_or(0);
  const ValueId bias = node.Input(2);
  if (rows < gpu::kLeastOffloadedRows || (bias != kNone && !graph.values[bias].constant))
    return std::nullopt;
  return GpuTraffic{FloatBytes({rows, graph.values[node.inputs[1]].matrix->columns()}),
                    FloatBytes(out)};
}

std::optional<GpuTraffic> TrafficOfAttend(const Node& node) {
  const auto sizes = node.Ints("sizes");
  const int64_t heads = sizes[0], queries = sizes[1], keys = sizes[2], head_size = sizes[3];
  if (queries < gpu::kLeastOffloadedRows) return std::nullopt;
  return GpuTraffic{FloatBytes({heads, queries + 2 * keys, head_size}),
                    FloatBytes({heads, queries, head_size})};
}

// An operand's shape after its fused Transpose, with leading axes of size one up to a rank of four.
Shape Permuted(const Shape& shape, std::span<const int64_t> order) {
  Shape permuted(4 - shape.size(), 1);
  for (int64_t axis = 0, rank = std::ssize(shape); axis < rank; ++axis)
    permuted.push_back(shape[order.empty() ? axis : (order[axis] + rank) % rank]);
  return permuted;
}

std::optional<GpuTraffic> TrafficOfAttention(const Graph& graph, const Node& node) {
  if (node.Input(3) != kNone || node.Int("zeros_blind_rows", 0) != 0) return std::nullopt;
  const Shape& out = *graph.values[node.outputs[0]].shape;
  const auto out_axes = node.Ints("out_axes");
  const int64_t rank = std::ssize(out);
  if (rank < 2 || rank > 4 || (!out_axes.empty() && (out_axes.back() + 1) % rank != 0))
    return std::nullopt;
  constexpr const char* kOrders[] = {"q_axes", "k_axes", "v_axes"};
  std::array<Shape, 3> operands;
  GpuTraffic traffic{.download_bytes = FloatBytes(out)};
  for (size_t input = 0; input < operands.size(); ++input) {
    const std::optional<Shape>& shape = graph.values[node.inputs[input]].shape;
    if (!shape || shape->size() != out.size()) return std::nullopt;
    operands[input] = Permuted(*shape, node.Ints(kOrders[input]));
    // The kernel broadcasts neither the batch nor the heads.
    if (operands[input][0] != operands[0][0] || operands[input][1] != operands[0][1] ||
        FloatBytes(*shape) == 0) {
      return std::nullopt;
    }
    traffic.upload_bytes += FloatBytes(*shape);
  }
  const Shape &queries = operands[0], &values = operands[2];
  if (queries[1] > kMaxHeads || queries[2] < gpu::kLeastOffloadedRows ||
      std::max(queries[3], values[3]) > kMaxHeadSize) {
    return std::nullopt;
  }
  return traffic;
}

}  // namespace

GpuEncoderReport ReportEncoderOnGpu(const Graph& encoder, std::string run,
                                    const CompileOptions& options) {
  // The values that the last passes added have no shapes yet.
  Graph shaped = encoder;
  Evaluate(shaped, options.operators, options.context);
  GpuEncoderReport report{.run = std::move(run)};
  const std::vector<bool> live = LiveNodes(encoder);
  for (size_t index = 0; index < live.size(); ++index) {
    if (!live[index]) continue;
    const Node& node = encoder.nodes[index];
    const bool is_product = node.op == op::kDense;
    if (!is_product && node.op != op::kAttend && node.op != op::kAttention) {
      ++report.cpu_nodes;
      continue;
    }
    if (!shaped.values[node.outputs[0]].shape) {
      ++report.undecided_nodes;
      continue;
    }
    const std::optional<GpuTraffic> traffic = is_product ? TrafficOfDense(shaped, node)
                                              : node.op == op::kAttend
                                                  ? TrafficOfAttend(node)
                                                  : TrafficOfAttention(shaped, node);
    if (!traffic) {
      ++report.cpu_nodes;
      continue;
    }
    ++(is_product ? report.products : report.attentions);
    report.traffic.upload_bytes += traffic->upload_bytes;
    report.traffic.download_bytes += traffic->download_bytes;
  }
  if (const std::optional<Shape>& output = shaped.values[shaped.outputs[0]].shape)
    report.output_bytes = FloatBytes(*output);
  return report;
}

Result<GpuReport> ReportGpu(const PackageDescription& description,
                            std::optional<GpuEncoderReport> encoder) {
  const TaskInfo* task = description.Find(Task::kGenerate);
  if (task == nullptr) task = description.Find(Task::kTranscribe);
  if (task == nullptr) return GpuReport{.why_not = "the package has no decoder"};
  const GraphInfo& graph = description.graphs[task->main];
  if (graph.kind != GraphKind::kFused)
    return GpuReport{.why_not = "the decoder is on the generic path"};
  HEARTH_ASSIGN(const FusedProgram decoder, FusedProgram::Build(description, graph, nullptr));
  const DecoderOptions usual;
  const Result<gpu::StepSummary> step = gpu::SummarizeStep(
      decoder, description.generation->kv_type,
      {static_cast<uint32_t>(usual.step_rows), static_cast<uint32_t>(usual.logit_rows)});
  if (!step) return GpuReport{.why_not = "it does not take " + step.error().message};
  return GpuReport{.dispatches = step->dispatches,
                   .step = {step->upload_bytes, step->download_bytes},
                   .takes_cross_kv = task->first != kNone,
                   .encoder = std::move(encoder)};
}

}  // namespace hearth
