// The layout of keys and values in a KV page.
//
// A page holds kPageTokens positions of every layer and KV head. Each head has one *slab*:
//
//   keys    [head_size][kPageTokens]     transposed, so that scores need no horizontal sums
//   values  [kPageTokens][padded value size]
//   scales  [2][kPageTokens] float32     8-bit pages only: the keys', then the values'
#pragma once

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

enum class KvType : uint8_t { kF16, kF32, kQ8 };
inline constexpr int kKvTypes = 3;

constexpr std::string_view Name(KvType type) {
  return type == KvType::kF16 ? "f16" : type == KvType::kF32 ? "f32" : "q8";
}

constexpr std::optional<KvType> ParseKvType(std::string_view name) {
  for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8}) {
    if (name == Name(type)) return type;
  }
  return std::nullopt;
}

struct SlabLayout {
  KvType type = KvType::kF16;
  int head_size = 0;  // Of a key.
  int value_size = head_size;

  constexpr size_t element_bytes() const {
    return type == KvType::kF16 ? 2 : type == KvType::kF32 ? 4 : 1;
  }
  constexpr int padded_size() const { return RoundUp(value_size, kValuePadding); }
  constexpr size_t values_offset() const { return element_bytes() * kPageTokens * head_size; }
  constexpr size_t scales_offset() const {
    return values_offset() + element_bytes() * kPageTokens * padded_size();
  }
  constexpr size_t bytes() const {
    const size_t scales = type == KvType::kQ8 ? sizeof(float) * 2 * kPageTokens : 0;
    return RoundUp(scales_offset() + scales, kCacheLineBytes);
  }
};

}  // namespace hearth
