#include "engine/text/character_map.h"

#include <cstring>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr size_t kUnitBytes = sizeof(uint32_t);

uint32_t LoadUnit(std::string_view bytes, size_t index) {
  uint32_t unit = 0;
  std::memcpy(&unit, bytes.data() + index * kUnitBytes, kUnitBytes);
  return unit;
}

// A unit of the trie is a leaf, whose other bits are its value, or a node. A node has the byte that
// leads to it, whether a key ends there, and the offset of its children, which may be shifted.
constexpr uint32_t kLeafBit = 1U << 31, kEndsKeyBit = 1U << 8, kShiftedBit = 1U << 9;

uint32_t ChildOffset(uint32_t unit) { return (unit >> 10) << ((unit & kShiftedBit) != 0 ? 8 : 0); }

}  // namespace

CharacterMap::CharacterMap(std::string_view table)
    : trie_(table.substr(kUnitBytes, LoadUnit(table, 0))),
      replacements_(table.substr(kUnitBytes + trie_.size())) {}

Status CharacterMap::Check(std::string_view table) {
  if (table.size() >= kUnitBytes && LoadUnit(table, 0) <= table.size() - kUnitBytes &&
      IsValidUtf8(CharacterMap(table).replacements_)) {
    return {};
  }
  return Fail(ErrorCode::kBadFile, "the precompiled_charsmap is damaged");
}

std::optional<uint32_t> CharacterMap::Unit(size_t index) const {
  if (index >= trie_.size() / kUnitBytes) return std::nullopt;
  return LoadUnit(trie_, index);
}

std::optional<std::string_view> CharacterMap::Find(std::string_view text) const {
  size_t children = ChildOffset(Unit(0).value_or(0));
  for (const unsigned char byte : text.substr(0, text.find('\0'))) {
    const std::optional<uint32_t> node = Unit(children ^ byte);
    if (!node || (*node & (kLeafBit | 0xFF)) != byte) break;
    children ^= byte ^ ChildOffset(*node);
    if ((*node & kEndsKeyBit) == 0) continue;
    const size_t start = Unit(children).value_or(UINT32_MAX) & ~kLeafBit;
    if (start >= replacements_.size() || IsContinuationByte(replacements_[start])) break;
    return replacements_.substr(start, replacements_.find('\0', start) - start);
  }
  return std::nullopt;
}

}  // namespace hearth
