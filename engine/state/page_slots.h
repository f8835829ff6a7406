// Where each token's bytes lie in a KV page. A page's slots past its sequence's last token may
// still hold those of another request, from which the text can be recovered.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hearth {

struct PageSlots {
  // `rows` rows that follow each other, each with a slot of `slot_bytes` for every token of a page.
  struct Run {
    size_t offset;
    size_t rows;
    size_t slot_bytes;
  };

  // Copies what belongs to the first `count` tokens of `page`, and makes the rest of `copy` zero.
  // They are the last tokens of a sequence of `length`.
  void CopyTokens(const std::byte* page, int count, int length, std::span<std::byte> copy) const;

  std::vector<Run> runs;
  // States of a fixed size, which sum up a sequence. The page then starts with an int: the length
  // of that sequence.
  struct Summary {
    size_t offset;
    size_t bytes;
  };
  std::vector<Summary> summaries;
};

}  // namespace hearth
