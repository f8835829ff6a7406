// Products of patches and panels of weights, in floats or in codes: every convolution but the
// depthwise ones. An output sums its steps in order, so tiling cannot change a bit.
#pragma once

#include "engine/kernels/common/epilogue.h"
#include "engine/kernels/common/patch_math.h"

namespace hearth::kernels {

template <class Simd, class Math>
class PatchProduct {
 public:
  static void Multiply(const PatchTile& tile) {
    const int panels = (tile.outputs + kPanelRows - 1) / kPanelRows;
    alignas(kCacheLineBytes) uint32_t starts[kTileChannels] = {};
    if constexpr (kHasCodes) {
      const auto factor = static_cast<uint32_t>(Math::kOffset - tile.zero);
      for (int at = 0; at < panels * kPanelRows; at += kLanes)
        Store(Load<Sum>(tile.weight_sums + at) * factor, starts + at);
    }
    const bool finishes = !kHasCodes && tile.epilogue != nullptr;
    const bool in_registers =
        finishes && Finisher<Simd>::FitsRegisters(*tile.epilogue, *tile.output);
    for (int panel = 0; panel < panels; panel += kPanels) {
      WithConstant<kPanels>(Min(kPanels, panels - panel), [&](auto width) {
        MultiplyPanels<width>(tile, panel, starts, in_registers);
      });
    }
    if constexpr (kHasCodes) {
      if (tile.weight_zeros != nullptr) SubtractWeightZeros(tile, panels);
    } else if (finishes && !in_registers) {
      Finisher<Simd>::Finish(*tile.epilogue, *tile.output);
    }
  }

 private:
  using Sum = typename Math::Sum;
  using Float = typename Simd::Float;

  static constexpr bool kHasCodes = !std::is_same_v<Sum, Float>;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kPanelVectors = kPanelRows / kLanes;
  static constexpr int kPanels = kPanelVectors == 1 ? 4 : 1;
  // More would not leave a general register for each patch.
  static constexpr int kMostPixels = 8;

  // Some runs, for some panels.
  struct Chunk {
    const PatchRun *runs, *end;
    const std::byte* weights;
    size_t panel_bytes;
    const uint32_t* starts;  // The sums' first values. If null, they go on from the tile's.
    const PatchTile& tile;
    int output;         // The first, in the tile.
    bool gives_floats;  // For codes.
    bool finishes;      // For floats.
  };

  template <int kWidth>
  static void MultiplyPanels(const PatchTile& tile, int panel, const uint32_t* starts,
                             bool finishes) {
    constexpr int kPixels = Min(kMostPixels, Math::kSums / (kWidth * kPanelVectors));
    const int passes = (tile.pixels + kPixels - 1) / kPixels;
    // Pixels are divided evenly, since a last pass of one would stall on its own sums.
    const int fewest = tile.pixels / passes, longer_passes = tile.pixels % passes;
    const size_t panel_bytes = tile.steps * kPanelStepBytes;
    const std::byte* const panels = tile.panels + panel * panel_bytes;
    const PatchRun* const last = tile.runs.data() + tile.runs.size();
    Chunk chunk{nullptr, tile.runs.data(),  panels, panel_bytes, starts + panel * kPanelRows,
                tile,    panel * kPanelRows};
    for (; chunk.end != last; chunk.starts = nullptr) {
      chunk.runs = chunk.end;
      int steps = (chunk.end++)->steps;
      while (chunk.end != last && steps + chunk.end->steps <= kMostRunSteps)
        steps += (chunk.end++)->steps;
      chunk.gives_floats =
          chunk.end == last && !tile.keeps_integers && tile.weight_zeros == nullptr;
      chunk.finishes = chunk.end == last && finishes;
      const std::byte* const following = chunk.weights + size_t{kPanelStepBytes} * steps;
      const std::byte* const next = chunk.end != last ? following : panels + kWidth * panel_bytes;
      for (int pass = 0, pixel = 0; pass < passes; ++pass) {
        const int count = fewest + (pass < longer_passes ? 1 : 0);
        // The first passes each prefetch one panel's next chunk. The others ask for cached lines.
        const std::byte* ahead = pass < kWidth ? next + pass * panel_bytes : chunk.weights;
        WithConstant<kPixels>(count, [&](auto pixels) HEARTH_INLINE_LAMBDA {
          MultiplyChunk<pixels, kWidth * kPanelVectors>(chunk, pixel, ahead);
        });
        pixel += count;
      }
      chunk.weights = following;
    }
  }

  template <int kPixels, int kVectors>
  [[gnu::noinline]] static void MultiplyChunk(const Chunk& chunk, int pixel,
                                              const std::byte* ahead) {
    float* const out = chunk.tile.sums + pixel * kTileChannels + chunk.output;
    const auto each_sum = [](const auto& body) HEARTH_INLINE_LAMBDA {
      HEARTH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        HEARTH_UNROLL
        for (int v = 0; v < kVectors; ++v) body(p, v);
      }
    };
    Sum sums[kPixels][kVectors];
    const auto* first =
        chunk.starts != nullptr ? reinterpret_cast<const float*>(chunk.starts) : out;
    const size_t first_stride = chunk.starts != nullptr ? 0 : kTileChannels;
    each_sum([&](int p, int v) HEARTH_INLINE_LAMBDA {
      sums[p][v] = Load<Sum>(first + p * first_stride + v * kLanes);
    });
    const std::byte* patches[kPixels];
    HEARTH_UNROLL
    for (int p = 0; p < kPixels; ++p) patches[p] = chunk.tile.patches[pixel + p];
    const std::byte* weights = chunk.weights;
    const size_t panel_bytes = chunk.panel_bytes;
    const ptrdiff_t to_ahead = ahead - weights;
    // No run is empty. If a loop might be, GCC would keep a second copy of the sums, on the stack.
    const PatchRun* run = chunk.runs;
    do {
      int64_t at = run->offset;
      const int64_t end = at + run->steps * kStepBytes;
      const auto take = [&]<int... kStep>(std::integer_sequence<int, kStep...>)
          HEARTH_INLINE_LAMBDA {
        constexpr int kCount = sizeof...(kStep);
        (Step<kStep, kCount>(sums, patches, at, weights + kStep * kPanelStepBytes, panel_bytes,
                             to_ahead),
         ...);
        weights += kCount * kPanelStepBytes;
        return kCount * kStepBytes;
      };
      if constexpr (Math::kSteps > 1) {
        while (at + Math::kSteps * kStepBytes <= end)
          at += take(std::make_integer_sequence<int, Math::kSteps>());
        while (at != end) at += take(std::integer_sequence<int, 0>());
      } else {
        do at += take(std::integer_sequence<int, 0>());
        while (at != end);
      }
    } while (++run != chunk.end);
    if constexpr (!kHasCodes) {
      if (chunk.finishes) {
        const int last_count =
            Min(kLanes, chunk.tile.outputs - chunk.output - (kVectors - 1) * kLanes);
        return Finisher<Simd>::FinishRegisters(sums, *chunk.tile.epilogue, *chunk.tile.output,
                                               pixel, kPixels, chunk.output, last_count);
      }
    }
    if (kHasCodes && chunk.gives_floats) {
      each_sum([&](int p, int v) HEARTH_INLINE_LAMBDA {
        Store(ToFloat(sums[p][v]), out + p * kTileChannels + v * kLanes);
      });
    } else {
      each_sum([&](int p, int v) HEARTH_INLINE_LAMBDA {
        Store(sums[p][v], out + p * kTileChannels + v * kLanes);
      });
    }
  }

  // The compiler shares the loads of the patches among the kCount steps.
  template <int kStep, int kCount, int kPixels, int kVectors>
  HEARTH_INLINE static void Step(Sum (&sums)[kPixels][kVectors], const std::byte* const* patches,
                                 int64_t at, const std::byte* weights, size_t panel_bytes,
                                 ptrdiff_t to_ahead) {
    decltype(Math::LoadWeights(weights)) factors[kVectors];
    HEARTH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      factors[v] = Math::LoadWeights(weights + v / kPanelVectors * panel_bytes +
                                     v % kPanelVectors * sizeof(Sum));
    }
    __builtin_prefetch(weights + to_ahead, 0, 2);
    HEARTH_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      const auto x = Math::template LoadInput<kCount>(patches[p] + at);
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[p][v] = Math::template Add<kStep>(sums[p][v], factors[v], x);
    }
  }

  HEARTH_INLINE static Float ToFloat(Sum sum) {
    return Lanes<Simd>::ToFloat(As<typename Simd::Int>(sum));
  }

  static void SubtractWeightZeros(const PatchTile& tile, int panels) {
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      Sum parts{};
      for (size_t run = 0; run < tile.runs.size(); ++run) {
        const std::byte* codes = tile.patches[pixel] + tile.runs[run].offset;
        Lanes<Simd>::ForEach(tile.runs[run].steps, [&](int at, int count) HEARTH_INLINE_LAMBDA {
          const auto steps =
              Lanes<Simd>::template LoadFirst<Sum>(codes + at * kStepBytes, count * kStepBytes);
          const Sum pairs = (steps & 0x00FF00FF) + (steps >> 8 & 0x00FF00FF);
          parts += (pairs & 0xFFFF) + (pairs >> 16);
        });
      }
      const auto total =
          static_cast<uint32_t>(SumLanes(parts) - tile.steps * kStepBytes * tile.zero);
      for (int at = 0; at < panels * kPanelRows; at += kLanes) {
        float* out = tile.sums + pixel * kTileChannels + at;
        const Sum sum = Load<Sum>(out) - Load<Sum>(tile.weight_zeros + at) * total;
        tile.keeps_integers ? Store(sum, out) : Store(ToFloat(sum), out);
      }
    }
  }
};

}  // namespace hearth::kernels
