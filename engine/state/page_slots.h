// Where each token's bytes are in a KV page. The slots past a sequence's last token may still hold
// another request's KV, from which that request's text can be recovered.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/state/sequence_layout.h"

namespace hearth {

struct PageSlots {
  // `rows` consecutive rows, each with a slot of `slot_bytes` for every token of a page.
  struct Run {
    size_t offset;
    size_t rows;
    size_t slot_bytes;
    bool in_pairs = false;  // The 16-bit elements of each two slots alternate.
  };

  // Copies the bytes of the first `count` tokens of `page`, and zeroes the rest of `copy`.
  void CopyTokens(BlockKind kind, const std::byte* page, int count,
                  std::span<std::byte> copy) const;

  std::vector<Run> runs;
  std::vector<Run> window_runs;  // Of a window page.
};

}  // namespace hearth
