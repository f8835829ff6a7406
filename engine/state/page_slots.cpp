#include "engine/state/page_slots.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/kv_layout.h"

namespace hearth {

void PageSlots::CopyTokens(BlockKind kind, const std::byte* page, int count,
                           std::span<std::byte> copy) const {
  std::ranges::fill(copy, std::byte{0});
  for (const auto& [offset, rows, slot_bytes] : kind == BlockKind::kPage ? runs : window_runs) {
    for (size_t row = 0; row < rows; ++row) {
      const size_t start = offset + row * kPageTokens * slot_bytes;
      std::memcpy(copy.data() + start, page + start, count * slot_bytes);
    }
  }
}

}  // namespace hearth
