#include "engine/fused/plan/page_layout.h"

namespace hearth {

PageLayout::Layer PageLayout::Add(int heads, int head_size, int value_size) {
  const Layer layer = layers.emplace_back(Layer{heads, head_size, value_size, bytes});
  for (int type = 0; type < kKvTypes; ++type) {
    bytes[type] = layer.SlabOffset(static_cast<KvType>(type), heads);
  }
  return layer;
}

std::vector<PageSlots::Run> PageLayout::Slots(KvType type) const {
  std::vector<PageSlots::Run> runs;
  for (const Layer& layer : layers) {
    const SlabLayout slab = layer.Slab(type);
    for (int head = 0; head < layer.heads; ++head) {
      const size_t start = layer.SlabOffset(type, head);
      runs.push_back(
          {start, static_cast<size_t>(slab.key_rows()), slab.interleave() * slab.element_bytes()});
      runs.push_back({start + slab.values_offset(), 1, slab.padded_size() * slab.element_bytes(),
                      slab.interleave() > 1});
      if (slab.has_scales()) runs.push_back({start + slab.scales_offset(), 2, sizeof(float)});
    }
  }
  return runs;
}

}  // namespace hearth
