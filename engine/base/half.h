// IEEE binary16 and bfloat16, as bit patterns.
#pragma once

#include <bit>
#include <cstdint>

namespace hearth {

using Half = uint16_t;

inline constexpr float kLargestHalf = 65504.0f;

inline float HalfToFloat(Half half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t rest = half & 0x7FFF;
  if (rest >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | rest << 13);
  if (rest >= 0x400) return std::bit_cast<float>(sign | ((rest << 13) + (112u << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24f));
}

// Rounds to the nearest, and ties to even.
inline Half FloatToHalf(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t rest = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  if (rest > 0x7F800000) return sign | 0x7E00;
  if (rest >= std::bit_cast<uint32_t>(65520.0f)) return sign | 0x7C00;
  if (rest < std::bit_cast<uint32_t>(0x1p-14f)) {
    // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5f) & 0x7FF);
  }
  return sign | (rest - (112u << 23) + 0xFFF + (rest >> 13 & 1)) >> 13;
}

// Rounds to the nearest, and ties to even.
inline uint16_t FloatToBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float BfloatToFloat(uint16_t bfloat) {
  return std::bit_cast<float>(static_cast<uint32_t>(bfloat) << 16);
}

}  // namespace hearth
