// A byte-level vocabulary spells the visible bytes of Latin-1 as themselves, and the other 68, in
// order, as the characters from U+0100.
#pragma once

#include <array>

namespace hearth {

inline constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : stand_in++;
  }
  return characters;
}();

// -1 for a character that spells no byte.
inline constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace hearth
