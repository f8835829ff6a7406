#include "engine/gpu/attention.h"

#include <algorithm>

namespace hearth::gpu {
namespace {

static_assert(static_cast<uint32_t>(KvType::kF16) == kF16Pages &&
              static_cast<uint32_t>(KvType::kF32) == kF32Pages &&
              static_cast<uint32_t>(KvType::kQ8) == kQ8Pages &&
              static_cast<uint32_t>(KvType::kQ16) == kQ16Pages);

// As many queries as fit half the shared memory, and 32 registers for their sums. With more than
// eight, compilers take so many registers that few workgroups run at once.
uint32_t MostQueries(const KvLayer& layer) {
  const uint32_t columns = CeilDiv(layer.value_size, kSpanPositions);
  return std::min({8u, 2048 / RoundUp(layer.head_size, 4u), 32 / columns});
}

}  // namespace

KvLayer DescribeLayer(uint32_t kind, const SlabLayout& slab, int heads, size_t offset) {
  const auto narrow = [](auto size) { return static_cast<uint32_t>(size); };
  return {kind,
          narrow(slab.type),
          narrow(heads),
          narrow(slab.head_size),
          narrow(slab.value_size),
          narrow(slab.padded_size()),
          narrow(offset),
          narrow(slab.bytes()),
          narrow(slab.values_offset()),
          narrow(slab.scales_offset())};
}

void AddAttention(Builder& builder, AttentionTask task, const DeviceRows& result, Address sinks) {
  const KvLayer& layer = task.layer;
  builder.Reuse(kPartials);
  const size_t partials = size_t{builder.MostRows({})} * layer.heads * task.group * task.splits;
  task.partials = builder.Take(kPartials, partials * (layer.value_size + 2) * sizeof(float));
  builder.AddStage({}, [task](const StepShape& shape, std::vector<Dispatch>& dispatches) {
    const KvLayer& own = task.layer;
    const uint32_t sets = CeilDiv(task.group, MostQueries(own)), heads = CeilDiv(task.group, sets);
    // Decoding has a row or a few for each sequence, and would leave most of a tile empty.
    const uint32_t rows = shape.rows[0] > 4 * shape.sequences ? MostQueries(own) / heads : 1;
    const uint64_t positions =
        task.window != 0 ? std::min(task.window, shape.positions) : shape.positions;
    dispatches.push_back(
        {{Shader::kAttention, {own.type, own.head_size, own.value_size, heads, rows}},
         {shape.rows[0] * CeilDiv(task.group, heads), own.heads,
          std::min(task.splits, shape.positions / kSpanPositions)},
         4 * positions * shape.rows[0] * own.heads * task.group *
             (own.head_size + own.value_size)});
    dispatches.back().SetTask(task);
  });
  builder.AddRowOp({}, kFoldOp,
                   FoldOp{result, task.partials, sinks, layer.kind, layer.value_size, task.splits});
}

}  // namespace hearth::gpu
