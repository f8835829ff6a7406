// The layout of keys and values in a KV page.
//
// A page holds kPageTokens positions of every layer and KV head. Each head has one *slab*:
//
//   keys    [head_size][kPageTokens]     transposed, so that scores need no horizontal sums
//   values  [kPageTokens][padded value size]
//   scales  [2][kPageTokens] float32     integer pages only: the keys', then the values'
//
// In a q16 page, the two factors that one instruction sums lie side by side:
//
//   keys    [head_size / 2][kPageTokens][2]
//   values  [kPageTokens / 2][padded value size][2]
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "engine/base/memory.h"

namespace hearth {

// Small enough that a forked or short conversation wastes little, and four AVX2 registers wide.
inline constexpr int kPageTokens = 32;

// Value rows are padded to whole registers, so that no kernel needs a tail loop.
inline constexpr int kValuePadding = 16;

enum class KvType : uint8_t { kF16, kF32, kQ8, kQ16 };
inline constexpr std::array<std::string_view, 4> kKvTypeNames = {"f16", "f32", "q8", "q16"};
inline constexpr int kKvTypes = kKvTypeNames.size();

constexpr std::string_view Name(KvType type) { return kKvTypeNames[static_cast<int>(type)]; }

constexpr std::optional<KvType> ParseKvType(std::string_view name) {
  for (int type = 0; type < kKvTypes; ++type) {
    if (name == kKvTypeNames[type]) return static_cast<KvType>(type);
  }
  return std::nullopt;
}

struct SlabLayout {
  KvType type = KvType::kF16;
  int head_size = 0;  // Of a key.
  int value_size = head_size;

  constexpr size_t element_bytes() const {
    return type == KvType::kF32 ? 4 : type == KvType::kQ8 ? 1 : 2;
  }
  constexpr bool has_scales() const { return type == KvType::kQ8 || type == KvType::kQ16; }
  // How many elements lie side by side.
  constexpr int interleave() const { return type == KvType::kQ16 ? 2 : 1; }
  constexpr int key_rows() const { return CeilDiv(head_size, interleave()); }
  constexpr int padded_size() const { return RoundUp(value_size, kValuePadding); }
  constexpr size_t values_offset() const {
    return element_bytes() * interleave() * kPageTokens * key_rows();
  }
  constexpr size_t scales_offset() const {
    return values_offset() + element_bytes() * kPageTokens * padded_size();
  }
  constexpr size_t bytes() const {
    const size_t scales = has_scales() ? sizeof(float) * 2 * kPageTokens : 0;
    return RoundUp(scales_offset() + scales, kCacheLineBytes);
  }
};

}  // namespace hearth
