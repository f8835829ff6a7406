#include "engine/state/sequence_layout.h"

#include <algorithm>

#include "engine/kernels/kv_layout.h"

namespace hearth {

int SequenceLayout::FirstWindowPage(int position) const {
  return std::max(0, position + 1 - window) / kPageTokens;
}

uint64_t SequenceLayout::MostWindowPages(int checkpoints, int step_rows) const {
  const uint64_t each = CeilDiv(window, kPageTokens) + 1;
  return (checkpoints + 1) * each + CeilDiv(step_rows, kPageTokens);
}

uint64_t SequenceLayout::MostBytes(int tokens, int step_rows) const {
  const uint64_t pages = CeilDiv(tokens, kPageTokens);
  return pages * page_bytes +
         std::min(pages, MostWindowPages(kMaxCheckpoints, step_rows)) * window_page_bytes +
         (kMaxCheckpoints + 1) * state_bytes;
}

int SequenceLayout::TokensWithin(uint64_t bytes, int step_rows, int limit) const {
  int fits = 0;
  while (fits < limit) {
    const int middle = fits + (limit - fits + 1) / 2;
    if (MostBytes(middle, step_rows) <= bytes) {
      fits = middle;
    } else {
      limit = middle - 1;
    }
  }
  return fits;
}

}  // namespace hearth
