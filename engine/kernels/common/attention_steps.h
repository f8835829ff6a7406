// What attention in floats and attention in integers share.
#pragma once

#include <cstddef>
#include <limits>

#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

// How many vectors of sums each query has. They leave a quarter of the registers for operands.
template <class Simd, int kQueries>
inline constexpr int kAttentionVectors = kQueries * 4 <= Simd::kRegisters * 3 / 4 ? 4 : 2;

struct Positions {
  int begin, end;
};

HEARTH_INLINE Positions VisibleToAny(const AttentionTile& tile) {
  Positions all{kSpanTokens, 0};
  for (int q = 0; q < tile.count; ++q)
    all = {Min(all.begin, tile.queries[q].begin), Max(all.end, tile.queries[q].end)};
  return all;
}

// NaN if any value is.
template <class Simd>
HEARTH_INLINE float LargestMagnitude(const float* values, int count) {
  typename Simd::Int largest{};
  for (int at = 0; at < count; at += Simd::kLanes) {
    largest =
        Max(largest, MagnitudeBits<Simd>(LoadSome<typename Simd::Float>(values + at, count - at)));
  }
  return As<float>(MaxLanes(largest));
}

// sums[q] += factors[q][i] * matrix[i * stride ...] for each i from `begin` up to `end`.
// `Arithmetic` has Widen, which loads a vector of the matrix, and MultiplyAdd.
//
// Prefetches as many bytes at `ahead` as it reads, because no hardware prefetcher follows KV pages.
template <class Arithmetic, class Factor, class Element, class Vector, int kQueries, int kWidth>
HEARTH_INLINE void Accumulate(const Factor* const* factors, const Element* matrix, int stride,
                              int begin, int end, const std::byte*& ahead,
                              Vector (&sums)[kQueries][kWidth]) {
  constexpr int kLanes = sizeof(Vector) / sizeof(Factor);
  constexpr int kStepBytes = kWidth * kLanes * sizeof(Element);
  for (int i = begin; i < end; ++i, ahead += kStepBytes) {
    HEARTH_UNROLL
    for (int at = 0; at < kStepBytes; at += kCacheLineBytes) __builtin_prefetch(ahead + at);
    const Element* row = matrix + i * stride;
    // Whichever operand has fewer registers is loaded first and kept.
    if constexpr (kQueries < kWidth) {
      Vector factor[kQueries];
      HEARTH_UNROLL
      for (int q = 0; q < kQueries; ++q) factor[q] = Splat<Vector>(factors[q][i]);
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const Vector x = Arithmetic::Widen(row + v * kLanes);
        HEARTH_UNROLL
        for (int q = 0; q < kQueries; ++q)
          sums[q][v] = Arithmetic::MultiplyAdd(factor[q], x, sums[q][v]);
      }
    } else {
      Vector x[kWidth];
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) x[v] = Arithmetic::Widen(row + v * kLanes);
      HEARTH_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const auto factor = Splat<Vector>(factors[q][i]);
        HEARTH_UNROLL
        for (int v = 0; v < kWidth; ++v)
          sums[q][v] = Arithmetic::MultiplyAdd(factor, x[v], sums[q][v]);
      }
    }
  }
}

// Applies the soft cap, biases and the mask to the scores from `begin` up to `end`, which are page
// boundaries. Returns the highest.
template <class Simd>
HEARTH_INLINE float AdjustScores(const AttentionTile& tile, const AttentionTile::Query& query,
                                 int begin, int end, float* scores) {
  using Float = typename Simd::Float;
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  if (tile.softcap != 0) {
    for (int at = begin; at < end; at += Simd::kLanes)
      Store(Tanh<Simd>(Load<Float>(scores + at) / tile.softcap) * tile.softcap, scores + at);
  }
  if (query.slope != 0) {
    for (int at = query.begin; at < query.end; ++at)
      scores[at] += query.slope * static_cast<float>(at - query.position);
  }
  if (query.biases != nullptr) {
    for (int at = query.begin; at < query.end; ++at)
      scores[at] += query.biases[Min(query.position - at, query.last_bias)];
  }
  for (int at = query.begin; query.mask != nullptr && at < query.end; at += Simd::kLanes) {
    const int left = query.end - at;
    StoreSome(LoadSome<Float>(scores + at, left) + LoadSome<Float>(query.mask + at, left),
              scores + at, left);
  }
  for (int at = begin; at < query.begin; ++at) scores[at] = kHidden;
  for (int at = query.end; at < end; ++at) scores[at] = kHidden;
  auto largest = Splat<Float>(kHidden);
  for (int at = begin; at < end; at += Simd::kLanes)
    largest = Max(largest, Load<Float>(scores + at));
  return MaxLanes(largest);
}

}  // namespace hearth::kernels
