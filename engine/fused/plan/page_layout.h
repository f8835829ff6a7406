// Where each attention layer's keys and values lie in a KV page.
#pragma once

#include <array>
#include <vector>

#include "engine/kernels/kv_layout.h"
#include "engine/state/page_slots.h"

namespace hearth {

// The size of a KV page, or an offset in it, for each KvType.
using PageBytes = std::array<size_t, kKvTypes>;

struct PageLayout {
  struct Layer {
    int heads;
    int head_size;
    int value_size;
    PageBytes offset;

    SlabLayout Slab(KvType type) const { return {type, head_size, value_size}; }
    size_t SlabOffset(KvType type, int head) const {
      return offset[static_cast<int>(type)] + head * Slab(type).bytes();
    }
  };

  Layer Add(int heads, int head_size, int value_size);
  std::vector<PageSlots::Run> Slots(KvType type) const;

  std::vector<Layer> layers;
  PageBytes bytes{};
};

}  // namespace hearth
