// Attention over KV pages of 16-bit integers. Queries and softmax weights are rounded to 16 bits
// too, since x86 multiplies pairs of those at twice the rate of floats.
//
// The sums are exact, and the scales are chosen so that none can overflow. A query's scales depend
// on no other query, so its result does not depend on which others share its tile.
#pragma once

#include <algorithm>
#include <cstddef>

#include "engine/kernels/common/attention_steps.h"

namespace hearth::kernels {

template <class Simd>
class IntegerAttention {
 public:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;
  using Word = typename Simd::Word;
  // Two 16-bit integers.
  typedef uint32_t Pair __attribute__((may_alias));

  static constexpr AttentionKernels Kernels() { return {StoreKv, Attend}; }

  static void StoreKv(const SlabLayout& given, const float* key, const float* value, int slot,
                      std::byte* slab) {
    const SlabLayout layout = given;  // A copy, which the stores cannot alias.
    // Both scales are long chains of latency, which overlap here.
    const float scale = LargestMagnitude<Simd>(value, layout.value_size) * (1 / kLargestValue);
    const float inverse = InverseOf(scale);
    Pair pairs[kMaxHeadSize / 2];
    auto* scales = reinterpret_cast<float*>(slab + layout.scales_offset());
    scales[slot] = RoundForScores(key, layout.head_size, pairs);
    scales[kPageTokens + slot] = scale;

    // Each pair keeps the half that belongs to the neighbouring position.
    auto* values =
        reinterpret_cast<Pair*>(slab + layout.values_offset()) + slot / 2 * layout.padded_size();
    const int shift = slot % 2 * 16;
    for (int at = 0; at < layout.value_size; at += kLanes) {
      const Int rounded =
          RoundToInt<Simd>(LoadSome<Float>(value + at, layout.value_size - at) * inverse);
      const Word kept = Load<Word>(values + at) & (0xFFFF0000 >> shift);
      Store(kept | (As<Word>(rounded) & 0xFFFF) << shift, values + at);
    }
    for (int pair = 0; pair < (layout.head_size + 1) / 2; ++pair)
      reinterpret_cast<Pair*>(slab)[pair * kPageTokens + slot] = pairs[pair];
  }

  static void Attend(const AttentionTile& tile) {
    WithConstant<kTileQueries>(tile.count, [&](auto count) { AttendWith<count>(tile); });
  }

  // For Accumulate.
  HEARTH_INLINE static Word Widen(const Pair* from) { return Load<Word>(from); }
  HEARTH_INLINE static Word MultiplyAdd(Word a, Word b, Word sum) {
    if constexpr (requires { Simd::AddPairProducts(sum, a, b); }) {
      return Simd::AddPairProducts(sum, a, b);
    } else {
      return sum + As<Word>((As<Int>(a << 16) >> 16) * (As<Int>(b << 16) >> 16)) +
             As<Word>((As<Int>(a) >> 16) * (As<Int>(b) >> 16));
    }
  }

 private:
  static constexpr int kLanes = Simd::kLanes;

  // A dot product is at most the product of the two lengths, which this keeps within 31 bits.
  static constexpr float kLongestVector = 46000;
  // Likewise for the values, and the sum of a span's weights. Both bounds leave room for rounding.
  static constexpr float kLargestValue = 16383;
  static constexpr float kWeightTotal = 130000;

  // A query's operand for either product, in turn.
  struct Rounded {
    alignas(kCacheLineBytes) Pair pairs[kMaxHeadSize / 2];
    float scale;
  };
  static_assert(kSpanTokens <= kMaxHeadSize);

  struct RoundedQuery {
    const Pair* pairs;
    float scale;
  };

  // 0 for a scale so small that its inverse would overflow.
  HEARTH_INLINE static float InverseOf(float scale) { return scale > 1e-37f ? 1 / scale : 0; }

  HEARTH_INLINE static Float ToFloat(Word sums) {
    return __builtin_convertvector(As<Int>(sums), Float);
  }

  HEARTH_INLINE static void StoreRounded(Float x, Pair* to) {
    Store(__builtin_convertvector(As<Word>(x + kRounder), typename Simd::Bfloat), to);
  }

  // Rounds a key or a query, and returns its scale.
  HEARTH_INLINE static float RoundForScores(const float* x, int size, Pair* pairs) {
    const float least_scale = LargestMagnitude<Simd>(x, size) * (1.0f / INT16_MAX);
    const float most_inverse = InverseOf(least_scale);
    Float squares{};
    for (int at = 0; at < size; at += kLanes) {
      const Float steps = LoadSome<Float>(x + at, size - at) * most_inverse;
      squares = Simd::Fma(steps, steps, squares);
    }
    const float excess = Max(1.0f, __builtin_sqrtf(SumLanes(squares)) * (1 / kLongestVector));
    const float scale = least_scale * excess, inverse = most_inverse / excess;
    for (int at = 0; at < size; at += kLanes)
      StoreRounded(LoadSome<Float>(x + at, size - at) * inverse, pairs + at / 2);
    return scale;
  }

  HEARTH_INLINE static const float* Scales(const AttentionTile& tile, int page) {
    return reinterpret_cast<const float*>(tile.slabs[page] + tile.layout.scales_offset());
  }

  template <int kQueries>
  [[gnu::noinline]] static void ScorePage(const AttentionTile& tile, const RoundedQuery* queries,
                                          int page, const std::byte* ahead,
                                          float (*scores)[kSpanTokens]) {
    constexpr int kWidth = std::min(kAttentionVectors<Simd, kQueries>, kPageTokens / kLanes);
    const Pair* factors[kQueries];
    for (int q = 0; q < kQueries; ++q) factors[q] = queries[q].pairs;
    const auto* keys = reinterpret_cast<const Pair*>(tile.slabs[page]);
    const float* scales = Scales(tile, page);
    for (size_t at = 0; at < size_t{2} * kPageTokens; at += kCacheLineBytes / sizeof(float))
      __builtin_prefetch(scales + at);
    for (int slot = 0; slot < kPageTokens; slot += kWidth * kLanes) {
      Word sums[kQueries][kWidth] = {};
      Accumulate<IntegerAttention>(factors, keys + slot, kPageTokens, 0, tile.layout.key_rows(),
                                   ahead, sums);
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const auto key_scales = Load<Float>(scales + slot + v * kLanes);
        HEARTH_UNROLL
        for (int q = 0; q < kQueries; ++q) {
          Store(ToFloat(sums[q][v]) * key_scales * queries[q].scale,
                scores[q] + page * kPageTokens + slot + v * kLanes);
        }
      }
    }
  }

  // Exp for an `x` of at most zero. Its relative error, 3e-6, is below a weight's rounding.
  HEARTH_INLINE static Float ShortExp(Float x) {
    constexpr float kBiasedRounder = kRounder + 127;
    const auto log2_e = Splat<Float>(1.44269504f);
    const Float shifted = Simd::Fma(x, log2_e, Splat<Float>(kBiasedRounder));
    const Float r = Simd::Fma(x, log2_e, kBiasedRounder - shifted);
    Float series = Splat<Float>(9.58287326e-03f);
    constexpr float kTerms[] = {5.59064813e-02f, 2.40240986e-01f, 6.93124187e-01f, 1.0f};
    HEARTH_UNROLL
    for (const float term : kTerms) series = Simd::Fma(series, r, Splat<Float>(term));
    return x < -87.0f ? Float{} : series * As<Float>(As<Word>(shifted) << 23);
  }

  // Turns the scores of the pages from `first` to `last` into weights, times the values' scales.
  // Each stage ends in reductions that the next must wait for, so the queries take turns.
  static void SoftmaxWeights(const AttentionTile& tile, int first, int last,
                             float (*scores)[kSpanTokens], Rounded* weights) {
    const int begin = first * kPageTokens, end = (last + 1) * kPageTokens;
    float maxima[kTileQueries], inverses[kTileQueries];
    for (int q = 0; q < tile.count; ++q)
      maxima[q] = AdjustScores<Simd>(tile, tile.queries[q], begin, end, scores[q]);
    for (int q = 0; q < tile.count; ++q) {
      Float sum{}, total{}, largest{};
      const auto maximum = Splat<Float>(maxima[q]);
      for (int page = first; page <= last; ++page) {
        const float* scales = Scales(tile, page) + kPageTokens;
        HEARTH_UNROLL
        for (int slot = 0; slot < kPageTokens; slot += kLanes) {
          float* at = scores[q] + page * kPageTokens + slot;
          const Float x = Load<Float>(at) - maximum, share = ShortExp(x);
          // A hidden position's scale may be anything, even NaN.
          const Float weight = x < -87.0f ? Float{} : share * Load<Float>(scales + slot);
          sum += share;
          total += weight;
          largest = Max(largest, weight);
          Store(weight, at);
        }
      }
      *tile.queries[q].partial = {maxima[q], SumLanes(sum)};
      weights[q].scale = Max(SumLanes(total) / kWeightTotal, MaxLanes(largest) / INT16_MAX);
      inverses[q] = InverseOf(weights[q].scale);
    }
    for (int q = 0; q < tile.count; ++q) {
      const auto inverse = Splat<Float>(inverses[q]);
      for (int at = begin; at < end; at += kLanes)
        StoreRounded(Load<Float>(scores[q] + at) * inverse, weights[q].pairs + at / 2);
    }
  }

  // Adds the weighed values of `part` to the sums, which the outputs hold between parts.
  template <int kQueries, int kWidth>
  [[gnu::noinline]] static void WeighColumns(const AttentionTile& tile, const Rounded* weights,
                                             Positions all, Positions part, int column) {
    Word sums[kQueries][kWidth];
    HEARTH_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        sums[q][v] = part.begin == all.begin
                         ? Word{}
                         : Load<Word>(tile.queries[q].out + column + v * kLanes);
      }
    }
    const size_t offset = tile.layout.values_offset();
    for (int page = part.begin / kPageTokens; page * kPageTokens < part.end; ++page) {
      const int start = page * kPageTokens;
      const Pair* factors[kQueries];
      for (int q = 0; q < kQueries; ++q) factors[q] = weights[q].pairs + start / 2;
      const std::byte* ahead = tile.slabs[Min(page + 1, (all.end - 1) / kPageTokens)] + offset +
                               column * sizeof(int16_t) * kPageTokens;
      Accumulate<IntegerAttention>(
          factors, reinterpret_cast<const Pair*>(tile.slabs[page] + offset) + column,
          tile.layout.padded_size(), Max(part.begin - start, 0) / 2,
          (Min(part.end - start, kPageTokens) + 1) / 2, ahead, sums);
    }
    HEARTH_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        Store(part.end == all.end ? As<Word>(ToFloat(sums[q][v]) * weights[q].scale) : sums[q][v],
              tile.queries[q].out + column + v * kLanes);
      }
    }
  }

  template <int kQueries>
  HEARTH_INLINE static void Weigh(const AttentionTile& tile, const Rounded* weights,
                                  Positions all) {
    constexpr int kWidth = kAttentionVectors<Simd, kQueries>;
    // A full tile keeps its sums in registers for the whole span. Fewer queries, as in decode, wait
    // for memory instead, and so read each page once and in order.
    constexpr int kPart = kQueries == kTileQueries ? kSpanTokens : kPageTokens;
    const int size = tile.layout.padded_size();
    for (int start = all.begin / kPart * kPart; start < all.end; start += kPart) {
      const Positions part{Max(start, all.begin), Min(start + kPart, all.end)};
      int column = 0;
      for (; column + kWidth * kLanes <= size; column += kWidth * kLanes)
        WeighColumns<kQueries, kWidth>(tile, weights, all, part, column);
      if constexpr (kQueries == kTileQueries && kWidth / 2 * kLanes > kValuePadding) {
        for (; column + kWidth / 2 * kLanes <= size; column += kWidth / 2 * kLanes)
          WeighColumns<kQueries, kWidth / 2>(tile, weights, all, part, column);
      }
      if constexpr (kWidth * kLanes > kValuePadding) {
        for (; column < size; column += kValuePadding)
          WeighColumns<kQueries, kValuePadding / kLanes>(tile, weights, all, part, column);
      }
    }
  }

  template <int kQueries>
  static void AttendWith(const AttentionTile& tile) {
    const Positions visible = VisibleToAny(tile);
    const int first = visible.begin / kPageTokens, last = (visible.end - 1) / kPageTokens;
    Rounded rounded[kQueries];
    RoundedQuery queries[kQueries];
    for (int q = 0; q < kQueries; ++q) {
      const AttentionTile::Query& query = tile.queries[q];
      float own = -1;
      float& scale = query.kept != nullptr ? *query.kept : own;
      Pair* pairs = query.kept != nullptr ? reinterpret_cast<Pair*>(query.kept + kValuePadding)
                                          : rounded[q].pairs;
      if (scale < 0) scale = RoundForScores(query.values, tile.layout.head_size, pairs);
      queries[q] = {pairs, tile.scale * scale};
    }
    alignas(kCacheLineBytes) float scores[kQueries][kSpanTokens];
    for (int page = first; page <= last; ++page) {
      const std::byte* ahead =
          page < last ? tile.slabs[page + 1] : tile.slabs[first] + tile.layout.values_offset();
      ScorePage<kQueries>(tile, queries, page, ahead, scores);
    }
    SoftmaxWeights(tile, first, last, scores, rounded);
    Weigh<kQueries>(tile, rounded, visible);
  }
};

}  // namespace hearth::kernels
