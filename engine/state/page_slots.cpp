#include "engine/state/page_slots.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/kv_layout.h"

namespace hearth {

void PageSlots::CopyTokens(const std::byte* page, int count, int length,
                           std::span<std::byte> copy) const {
  std::ranges::fill(copy, std::byte{0});
  const auto take = [&](size_t offset, size_t bytes) {
    std::memcpy(copy.data() + offset, page + offset, bytes);
  };
  for (const auto& [offset, rows, slot_bytes] : runs) {
    for (size_t row = 0; row < rows; ++row)
      take(offset + row * kPageTokens * slot_bytes, count * slot_bytes);
  }
  if (summaries.empty() || std::memcmp(page, &length, sizeof length) != 0) return;
  take(0, sizeof length);
  for (const auto& [offset, bytes] : summaries) take(offset, bytes);
}

}  // namespace hearth
