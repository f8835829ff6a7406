#include "engine/fused/vulkan/step_summary.h"

#include "engine/fused/vulkan/lower.h"
#include "engine/gpu/program.h"

namespace hearth::gpu {

Result<StepSummary> SummarizeStep(const FusedProgram& program, KvType kv_type,
                                  std::array<uint32_t, kRowSets> most_rows) {
  const DeviceInfo any_device;
  Builder builder(any_device, program.package, most_rows);
  const HostRows host = LowerDecoder(builder, program, kv_type);
  HEARTH_TRY(builder.status());
  StepTables tables;
  tables.AddSequence({{0}}, 0, 1);
  StepSummary summary{
      .dispatches = static_cast<int>(DispatchesOf(builder.TakeStages(), tables.Shape()).size()),
      .upload_bytes = sizeof(StepInfo) + tables.bytes(),
      .download_bytes = host.logits.whole.width * sizeof(float)};
  for (const auto& [op, rows] : host.embeddings)
    summary.upload_bytes += op->parts.size() > 1 ? rows.width * sizeof(float) : 0;
  for (int region = 0; region < kRegions; ++region)
    summary.working_bytes += builder.bytes(static_cast<Region>(region));
  return summary;
}

}  // namespace hearth::gpu
