// Where each token's bytes are in a KV page. The slots past a sequence's last token may still hold
// another request's KV, from which that request's text can be recovered.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hearth {

struct PageSlots {
  // `rows` consecutive rows, each with a slot of `slot_bytes` for every token of a page.
  struct Run {
    size_t offset;
    size_t rows;
    size_t slot_bytes;
  };

  // Copies the bytes of the first `count` tokens of `page`, and zeroes the rest of `copy`. Those
  // tokens end a sequence of `length` tokens.
  void CopyTokens(const std::byte* page, int count, int length, std::span<std::byte> copy) const;

  std::vector<Run> runs;
  // A state of fixed size, which summarizes a whole sequence. A page with such states starts with
  // an int: the length of that sequence.
  struct Summary {
    size_t offset;
    size_t bytes;
  };
  std::vector<Summary> summaries;
};

}  // namespace hearth
