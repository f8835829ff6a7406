// Searches a sorted table as if it were a trie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hearth {

// Calls `found(index, length)` for each entry that is a prefix of `text`, shortest first.
// `spelling(index)` gives the `count` entries, which must be strictly ascending and not empty.
template <class Spelling, class Found>
void ForEachPrefix(std::string_view text, uint32_t count, Spelling spelling, Found found) {
  // The entries from `low` to `high` are longer than `depth`, and equal the text up to there.
  uint32_t low = 0;
  uint32_t high = count;
  for (size_t depth = 0; low < high && depth < text.size(); ++depth) {
    const auto first_from = [&](int byte) {
      uint32_t left = low;
      for (uint32_t right = high; left < right;) {
        const uint32_t middle = (left + right) / 2;
        if (static_cast<unsigned char>(spelling(middle)[depth]) < byte) {
          left = middle + 1;
        } else {
          right = middle;
        }
      }
      return left;
    };
    const int byte = static_cast<unsigned char>(text[depth]);
    low = first_from(byte);
    high = first_from(byte + 1);
    if (low < high && spelling(low).size() == depth + 1) found(low++, depth + 1);
  }
}

}  // namespace hearth
