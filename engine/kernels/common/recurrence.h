// The layers that carry a state of fixed size: causal convolution and linear attention.
//
// Linear attention takes its tokens one at a time, in prefill too, so that a token's result does
// not depend on where a step starts or ends. The chunked form would.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd>
void Convolve(std::span<const float* const> rows, const float* weights, const float* bias,
              int count, float* out) {
  using Float = typename Simd::Float;
  const float* const* const first = rows.data();
  const size_t taps = rows.size();
  for (int at = 0; at < count; at += Simd::kLanes) {
    const int left = count - at;
    Float sum = bias != nullptr ? LoadSome<Float>(bias + at, left) : Float{};
    for (size_t tap = 0; tap < taps; ++tap) {
      sum = Simd::Fma(LoadSome<Float>(first[tap] + at, left),
                      LoadSome<Float>(weights + tap * count + at, left), sum);
    }
    StoreSome(sum, out + at, left);
  }
}

template <class Simd>
class Recurrence {
 public:
  static void Run(const RecurrenceTile& tile) {
    const bool delta = tile.beta.data != nullptr;
    for (int column = 0; column < tile.columns; column += kWidth * kLanes) {
      if (tile.decays_by_key) {
        delta ? Scan<true, true>(tile, column) : Scan<true, false>(tile, column);
      } else {
        delta ? Scan<false, true>(tile, column) : Scan<false, false>(tile, column);
      }
    }
  }

 private:
  using Float = typename Simd::Float;
  static constexpr int kLanes = Simd::kLanes;
  // The vectors of a row that go through the tokens together. Each takes three registers.
  static constexpr int kWidth = Simd::kRegisters == 32 && kLanes == 4 ? 4 : 2;
  static_assert(kRecurrenceColumns % (kWidth * kLanes) == 0);

  HEARTH_INLINE static const float* At(const TokenFloats& floats, int token) {
    return floats.data + token * floats.stride;
  }

  // The weight of a row of the state in what the state predicts for a token's key.
  template <bool kByKey>
  HEARTH_INLINE static Float Probe(const RecurrenceTile& tile, int token, int row) {
    const float key = At(tile.key, token)[row];
    return Splat<Float>(kByKey ? key * At(tile.decay, token)[row] : key);
  }

  // One pass over the state updates it for a token, reads it with that token's query, and sums
  // what it predicts for the next token's key.
  template <bool kByKey, bool kDelta>
  [[gnu::noinline]] static void Scan(const RecurrenceTile& given, int column) {
    const RecurrenceTile tile = given;  // So that stores to the state cannot alias it.
    float* const state = tile.state + column;
    const int columns = tile.columns - column;
    Float predicted[kWidth] = {};
    for (int row = 0; kDelta && row < tile.key_size; ++row) {
      const Float probe = Probe<kByKey>(tile, 0, row);
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const auto held = Load<Float>(state + row * kRecurrenceColumns + v * kLanes);
        predicted[v] = Simd::Fma(probe, held, predicted[v]);
      }
    }
    for (int token = 0; token < tile.tokens; ++token) {
      auto decay = Splat<Float>(kByKey || tile.decay.data == nullptr ? 1 : *At(tile.decay, token));
      Float update[kWidth];
      Float read[kWidth] = {};
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        update[v] =
            LoadSome<Float>(At(tile.value, token) + column + v * kLanes, columns - v * kLanes);
        if constexpr (kDelta)
          update[v] = (update[v] - decay * predicted[v]) * *At(tile.beta, token);
        predicted[v] = Float{};
      }
      const int next = Min(token + 1, tile.tokens - 1);
      for (int row = 0; row < tile.key_size; ++row) {
        if constexpr (kByKey) decay = Splat<Float>(At(tile.decay, token)[row]);
        const auto key = Splat<Float>(At(tile.key, token)[row]);
        const auto query = Splat<Float>(At(tile.query, token)[row]);
        const Float probe = Probe<kByKey>(tile, next, row);
        HEARTH_UNROLL
        for (int v = 0; v < kWidth; ++v) {
          float* const cell = state + row * kRecurrenceColumns + v * kLanes;
          const Float held = Simd::Fma(key, update[v], decay * Load<Float>(cell));
          Store(held, cell);
          read[v] = Simd::Fma(query, held, read[v]);
          if constexpr (kDelta) predicted[v] = Simd::Fma(probe, held, predicted[v]);
        }
      }
      if (tile.out == nullptr) continue;
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        StoreSome(read[v] * tile.scale, tile.out + token * tile.out_stride + column + v * kLanes,
                  columns - v * kLanes);
      }
    }
  }
};

}  // namespace hearth::kernels
