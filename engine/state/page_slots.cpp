#include "engine/state/page_slots.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/kv_layout.h"

namespace hearth {

void PageSlots::CopyTokens(BlockKind kind, const std::byte* page, int count,
                           std::span<std::byte> copy) const {
  std::ranges::fill(copy, std::byte{0});
  for (const auto& [offset, rows, slot_bytes, in_pairs] :
       kind == BlockKind::kPage ? runs : window_runs) {
    for (size_t row = 0; row < rows; ++row) {
      const size_t start = offset + row * kPageTokens * slot_bytes;
      const size_t whole = (in_pairs ? count / 2 * 2 : count) * slot_bytes;
      std::memcpy(copy.data() + start, page + start, whole);
      if (!in_pairs || count % 2 == 0) continue;
      for (size_t at = start + whole; at < start + whole + 2 * slot_bytes; at += sizeof(uint32_t))
        std::memcpy(copy.data() + at, page + at, sizeof(uint16_t));
    }
  }
}

}  // namespace hearth
