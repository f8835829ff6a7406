// SentencePiece's precompiled normalizer: a table of replacements, read in place.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

class CharacterMap {
 public:
  // `table` holds the size of a double-array trie, that trie, and the replacements, each of which
  // ends with a NUL. It must pass Check, and outlive this object.
  explicit CharacterMap(std::string_view table);

  static Status Check(std::string_view table);

  // The replacement of the shortest key that `text` starts with. It is valid UTF-8.
  std::optional<std::string_view> Find(std::string_view text) const;

 private:
  std::optional<uint32_t> Unit(size_t index) const;

  std::string_view trie_;
  std::string_view replacements_;
};

}  // namespace hearth
