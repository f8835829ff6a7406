// Rotates a row of activations, and rounds it for a product with a rotated matrix. Every
// instruction set gets the same integers and scales.
#pragma once

#include "engine/kernels/common/integer_sums.h"
#include "engine/kernels/common/vector.h"
#include "engine/kernels/panel_layout.h"

namespace hearth::kernels {

// A group of one row. Groups are laid out as [group][row].
template <class Simd, class Dot, int kBits>
struct RotatedInput {
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;

  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kBlockVectors = kRotatedBlockColumns / kLanes;
  // What is added to every level, where the dot product needs unsigned codes.
  static constexpr int kBias = Dot::kSignedCodes ? 0 : kBits == 4 ? kLargestLevel : 128;
  // While the magnitudes in half a block add up to no more than this, the sum of their 4-bit
  // products fits 16 bits. Normally distributed values seldom reach it.
  static constexpr int kMostMagnitude = INT16_MAX / kLargestLevel;

  static void Quantize(const QuantizedMatrix& matrix, const float* input, int row, int rows,
                       std::byte* activations) {
    const int columns = matrix.layout.columns, padded = matrix.layout.padded_columns();
    auto* out = reinterpret_cast<RotatedInput*>(activations) + row;
    for (int start = 0, size = 0; start < padded; start += size, out += rows) {
      size = RotatedGroup(padded - start);
      const float* x = input + start;
      float last[kMaxGroup];
      if (start + size > columns) {
        std::memset(last, 0, sizeof last);
        x = static_cast<float*>(std::memcpy(last, x, (columns - start) * sizeof(float)));
      }
      WithConstant<3>(__builtin_ctz(size) - 5, [&](auto order) {
        out->template Fill<1 << (order - 1)>(x, matrix.column_factors() + start);
      });
    }
  }

  template <int kBlocks>
  void Fill(const float* input, const float* factors) {
    constexpr int kVectors = kBlocks * kBlockVectors;
    Float x[kVectors];
    HEARTH_UNROLL
    for (int v = 0; v < kVectors; ++v)
      x[v] = RotateLanes(Load<Float>(input + v * kLanes) * Load<Float>(factors + v * kLanes));
    HEARTH_UNROLL
    for (int stage = 0; stage < __builtin_ctz(kVectors); ++stage) {
      HEARTH_UNROLL
      for (int pair = 0; pair < kVectors / 2; ++pair) {
        const int v = pair + (pair >> stage << stage), w = v + (1 << stage);
        const Float a = x[v], b = x[w];
        x[v] = a + b;
        x[w] = a - b;
      }
    }
    Int largest{};
    HEARTH_UNROLL
    for (int v = 0; v < kVectors; ++v) largest = Max(largest, MagnitudeBits<Simd>(x[v]));
    const auto magnitude = As<float>(MaxLanes(largest));
    const int most = Round<kBlocks>(x, magnitude, 127);
    if (kBits == 4 && most > kMostMagnitude) {
      // Either rounding may have moved each of the 32 magnitudes by a half.
      Round<kBlocks>(x, magnitude, 127.0f * (kMostMagnitude - 17) / static_cast<float>(most + 17));
    }
  }

  template <int kDistance = 1>
  HEARTH_INLINE static Float RotateLanes(Float x) {
    Float signs;
    for (int lane = 0; lane < kLanes; ++lane) signs[lane] = (lane & kDistance) != 0 ? -1 : 1;
    x = Simd::Fma(x, signs, SwapLanes<kDistance>(x, std::make_integer_sequence<int, kLanes>()));
    if constexpr (2 * kDistance < kLanes) return RotateLanes<2 * kDistance>(x);
    return x;
  }

  // Leaves in each lane the sum over its half of the block: columns 0 and 1 of every four, or
  // columns 2 and 3.
  template <int kDistance = kLanes / 2>
  HEARTH_INLINE static Int SumHalves(Int v) {
    if constexpr (kDistance != 2)
      v += SwapLanes<kDistance>(v, std::make_integer_sequence<int, kLanes>());
    if constexpr (kDistance > 1) return SumHalves<kDistance / 2>(v);
    return v;
  }

  // Rounds `magnitude` to `steps`. Returns the largest sum of magnitudes in half a block.
  template <int kBlocks>
  HEARTH_INLINE int Round(const Float* x, float magnitude, float steps) {
    // Below the first bound, the inverse would overflow. Past the second, the scale gives NaNs.
    const bool rounds = magnitude > 1e-35f && magnitude < __builtin_inff();
    const float inverse = rounds ? steps / magnitude : 0;
    const int32_t mask = rounds ? -1 : 0;
    scale = magnitude / steps;
    int32_t rounded[kBlocks * kRotatedBlockColumns];
    Int most{}, total{};
    HEARTH_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      Int sum{}, magnitudes{};
      HEARTH_UNROLL
      for (int v = block * kBlockVectors; v < (block + 1) * kBlockVectors; ++v) {
        const Int integers = RoundToInt<Simd>(x[v] * inverse) & mask;
        Store(integers, rounded + v * kLanes);
        sum += integers;
        magnitudes += integers < 0 ? -integers : integers;
      }
      most = Max(most, SumHalves(magnitudes));
      total += sum;
      const auto halves = As<typename Simd::Word>(SumHalves(sum) * -kBias);
      starts[block] = Dot::kShortSums ? (halves[0] & 0xFFFF) | halves[2] << 16 : 0;
    }
    if constexpr (!Dot::kShortSums) starts[0] = SumLanes(total) * -kBias;
    StoreValues(rounded, kBlocks * kRotatedBlockColumns, values);
    return Max(most[0], most[2]);
  }

  alignas(32) typename Dot::Value values[kMaxGroup];
  // What each block's sums start from, to cancel kBias. Short sums wrap around on the way.
  uint32_t starts[kMaxGroup / kRotatedBlockColumns];
  float scale;
};

}  // namespace hearth::kernels
