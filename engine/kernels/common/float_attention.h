// Attention in float32, over KV pages of floats, halves or bytes.
//
// A score sums over the head's dimensions in order, and an output over the positions in order.
// Positions that a query does not see get a weight of exactly zero. So a query's result does not
// depend on which other queries share its tile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "engine/kernels/common/attention_steps.h"

namespace hearth::kernels {

template <class Simd, class Element>
class FloatAttention {
 public:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;

  static constexpr AttentionKernels Kernels() { return {StoreKv, Attend}; }

  static void StoreKv(const SlabLayout& layout, const float* key, const float* value, int slot,
                      std::byte* slab) {
    auto* keys = reinterpret_cast<Element*>(slab) + slot;
    auto* values =
        reinterpret_cast<Element*>(slab + layout.values_offset()) + slot * layout.padded_size();
    float key_inverse = 1;
    float value_inverse = 1;
    if constexpr (kScaled) {
      auto* scales = reinterpret_cast<float*>(slab + layout.scales_offset());
      key_inverse = ChooseScale(key, layout.head_size, scales[slot]);
      value_inverse = ChooseScale(value, layout.value_size, scales[kPageTokens + slot]);
    }
    for (int at = 0; at < layout.head_size; at += kLanes) {
      const int left = layout.head_size - at;
      Element narrowed[kLanes];
      Narrow(LoadSome<Float>(key + at, left) * key_inverse, narrowed);
      for (int lane = 0; lane < Min(kLanes, left); ++lane) {
        keys[(at + lane) * kPageTokens] = narrowed[lane];
      }
    }
    for (int at = 0; at < layout.value_size; at += kLanes) {
      Narrow(LoadSome<Float>(value + at, layout.value_size - at) * value_inverse, values + at);
    }
    if constexpr (std::is_same_v<Element, Half>) {
      // A NaN key fails the queries that see this position, and no others.
      const float largest = Max(LargestMagnitude<Simd>(key, layout.head_size),
                                LargestMagnitude<Simd>(value, layout.value_size));
      if (largest > kLargestHalf) keys[0] = kHalfNan;
    }
  }

  static void Attend(const AttentionTile& tile) {
    WithConstant<kTileQueries>(tile.count, [&](auto count) { AttendWith<count>(tile); });
  }

  // For Accumulate.
  HEARTH_INLINE static Float Widen(const Element* from) {
    if constexpr (kScaled) {
      return Simd::LoadBytes(from);
    } else if constexpr (std::is_same_v<Element, Half>) {
      return Simd::LoadHalves(from);
    } else {
      return Load<Float>(from);
    }
  }

  HEARTH_INLINE static Float MultiplyAdd(Float a, Float b, Float c) { return Simd::Fma(a, b, c); }

 private:
  using Weights = float[kSpanTokens];

  static constexpr int kLanes = Simd::kLanes;
  static constexpr bool kScaled = std::is_same_v<Element, int8_t>;
  static constexpr Half kHalfNan = 0x7E00;

  // Returns the inverse of the scale.
  static float ChooseScale(const float* values, int count, float& scale) {
    const float magnitude = LargestMagnitude<Simd>(values, count);
    scale = magnitude * (1.0f / 127);
    return magnitude > 1e-35f ? 127 / magnitude : 0;
  }

  HEARTH_INLINE static void Narrow(Float x, Element* out) {
    if constexpr (kScaled) {
      const Int rounded = RoundToInt<Simd>(x);
      for (int lane = 0; lane < kLanes; ++lane) out[lane] = static_cast<int8_t>(rounded[lane]);
    } else if constexpr (std::is_same_v<Element, Half>) {
      // Clamped, since an infinity times a hidden position's zero weight would make earlier rows
      // NaN.
      Simd::StoreHalves(Max(Min(x, Splat<Float>(kLargestHalf)), Splat<Float>(-kLargestHalf)), out);
    } else {
      Store(x, out);
    }
  }

  template <int kQueries>
  [[gnu::noinline]] static void ScorePage(const AttentionTile& tile, int page,
                                          const std::byte* ahead, Weights* scores) {
    constexpr int kWidth = std::min(kAttentionVectors<Simd, kQueries>, kPageTokens / kLanes);
    const float* queries[kQueries];
    for (int q = 0; q < kQueries; ++q) queries[q] = tile.queries[q].values;
    const auto* keys = reinterpret_cast<const Element*>(tile.slabs[page]);
    for (int slot = 0; slot < kPageTokens; slot += kWidth * kLanes) {
      Float sums[kQueries][kWidth] = {};
      Accumulate<FloatAttention>(queries, keys + slot, kPageTokens, 0, tile.layout.head_size, ahead,
                                 sums);
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        auto scale = Splat<Float>(tile.scale);
        if constexpr (kScaled) scale *= Load<Float>(Scales(tile, page) + slot + v * kLanes);
        HEARTH_UNROLL
        for (int q = 0; q < kQueries; ++q) {
          Store(sums[q][v] * scale, scores[q] + page * kPageTokens + slot + v * kLanes);
        }
      }
    }
  }

  HEARTH_INLINE static const float* Scales(const AttentionTile& tile, int page) {
    return reinterpret_cast<const float*>(tile.slabs[page] + tile.layout.scales_offset());
  }

  // Turns the scores from `begin` up to `end`, which are page boundaries, into weights.
  static void SoftmaxWeights(const AttentionTile& tile, const AttentionTile::Query& query,
                             int begin, int end, float* scores) {
    const float maximum = AdjustScores<Simd>(tile, query, begin, end, scores);
    Float sum{};
    for (int at = begin; at < end; at += kLanes) {
      Float weight = Exp<Simd>(Load<Float>(scores + at) - maximum);
      sum += weight;
      if constexpr (kScaled) {
        weight *= Load<Float>(Scales(tile, at / kPageTokens) + kPageTokens + at % kPageTokens);
      }
      Store(weight, scores + at);
    }
    *query.partial = {maximum, SumLanes(sum)};
  }

  template <int kQueries, int kWidth>
  HEARTH_INLINE static void WeighColumns(const AttentionTile& tile, const float* const* weights,
                                         const Element* values, int column, int begin, int end,
                                         const std::byte*& ahead) {
    Float sums[kQueries][kWidth];
    HEARTH_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        sums[q][v] = Load<Float>(tile.queries[q].out + column + v * kLanes);
      }
    }
    Accumulate<FloatAttention>(weights, values + column, tile.layout.padded_size(), begin, end,
                               ahead, sums);
    HEARTH_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) Store(sums[q][v], tile.queries[q].out + column + v * kLanes);
    }
  }

  template <int kQueries>
  [[gnu::noinline]] static void WeighPage(const AttentionTile& tile, int page, int begin, int end,
                                          const std::byte* ahead, const Weights* all_weights) {
    constexpr int kWidth = kAttentionVectors<Simd, kQueries>;
    const float* weights[kQueries];
    for (int q = 0; q < kQueries; ++q) weights[q] = all_weights[q] + page * kPageTokens;
    const auto* values =
        reinterpret_cast<const Element*>(tile.slabs[page] + tile.layout.values_offset());
    const int size = tile.layout.padded_size();
    int column = 0;
    for (; column + kWidth * kLanes <= size; column += kWidth * kLanes) {
      WeighColumns<kQueries, kWidth>(tile, weights, values, column, begin, end, ahead);
    }
    if constexpr (kWidth * kLanes > kValuePadding) {
      for (; column < size; column += kValuePadding) {
        WeighColumns<kQueries, kValuePadding / kLanes>(tile, weights, values, column, begin, end,
                                                       ahead);
      }
    }
  }

  template <int kQueries>
  static void AttendWith(const AttentionTile& tile) {
    const auto [begin, end] = VisibleToAny(tile);
    const int first = begin / kPageTokens;
    const int last = (end - 1) / kPageTokens;
    const size_t values = tile.layout.values_offset();

    alignas(kCacheLineBytes) Weights weights[kQueries];
    for (int page = first; page <= last; ++page) {
      const std::byte* ahead = page < last ? tile.slabs[page + 1] : tile.slabs[first] + values;
      ScorePage<kQueries>(tile, page, ahead, weights);
    }
    for (int q = 0; q < kQueries; ++q) {
      SoftmaxWeights(tile, tile.queries[q], first * kPageTokens, (last + 1) * kPageTokens,
                     weights[q]);
      std::memset(tile.queries[q].out, 0, tile.layout.padded_size() * sizeof(float));
    }
    for (int page = first; page <= last; ++page) {
      const int start = page * kPageTokens;
      WeighPage<kQueries>(tile, page, Max(begin - start, 0), Min(end - start, kPageTokens),
                          tile.slabs[Min(page + 1, last)] + values, weights);
    }
  }
};

}  // namespace hearth::kernels
