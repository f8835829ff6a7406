// The integer sums of a tile of a quantized product, over an instruction set's dot product:
//
//   template <int kBits> struct Dot {
//     using Value = int8_t;                  // Or int16_t: what activations are stored as.
//     using Sum = Word;                      // What holds the sums for a register of weight rows.
//     static constexpr int kTileRows = 4;    // Activation rows whose sums fit in registers,
//     static constexpr int kRotatedTileRows; // and the same for a rotated matrix.
//     static constexpr bool kSignedCodes;    // Whether codes are read as signed bytes.
//     static constexpr bool kShortSums;      // Whether a Sum has 16-bit parts. None takes more
//                                            // than columns 0 and 1, or 2 and 3, of every four.
//     static Sum First(Word codes, Word values);             // Each lane's products, summed.
//     static void Next(Sum& sum, Word codes, Word values);
//     static Int Widen(Sum sum);
//     // Optional: a step's `values` in another form than four bytes in every lane.
//     static auto Values(const Value* block, int step);
//     // Optional: two rows of eight values by two of eight codes, with the values' row major.
//     static void NextSquare(Word& sums, Word codes, Word values);
//   };
//
// A *step* multiplies four bytes of activations into every row of a panel. `weights.Codes(step,
// index)` gives its codes for one of `kWidth` registers, and `values(row)` a row's activations.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/panel_layout.h"

namespace hearth::kernels {

// Steps of 16-bit values take the even columns of four, then the odd ones.
template <class Value>
HEARTH_INLINE void StoreValues(const int32_t* rounded, int count, Value* values) {
  constexpr bool kWide = sizeof(Value) == 2;
  for (int k = 0; k < count; k += 4) {
    values[k] = rounded[k];
    values[k + 1] = rounded[k + (kWide ? 2 : 1)];
    values[k + 2] = rounded[k + (kWide ? 1 : 2)];
    values[k + 3] = rounded[k + 3];
  }
}

// A step's codes for register `index` of a panel. `map` may change their bytes.
template <class Simd, class Value, int kBits, class Map>
HEARTH_INLINE typename Simd::Word StepCodes(const uint8_t* codes, int step, int index, Map map) {
  using Short = typename Simd::Short;
  using Byte = typename Simd::Byte;
  constexpr bool kWide = sizeof(Value) == 2;
  const int quad = kWide ? step / 2 : step;
  auto bytes = Load<Byte>(codes + (quad * kBits / 8 * kPanelRows + index * Simd::kLanes) * 4);
  if constexpr (kBits == 4) bytes = quad % 2 == 0 ? bytes & 0x0F : bytes >> 4;
  auto shorts = As<Short>(map(bytes));
  if constexpr (kWide) shorts = step % 2 == 0 ? shorts & 0x00FF : shorts >> 8;
  return As<typename Simd::Word>(shorts);
}

template <class Simd, class Dot, int kRows, int kWidth>
struct DotSums {
  using Word = typename Simd::Word;

  // With `kStarts`, the sums' earlier values do not count.
  template <int kSteps, bool kStarts, class Weights, class Values>
  HEARTH_INLINE void Add(const Weights& weights, const Values& values) {
    HEARTH_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      Word codes[kWidth];
      HEARTH_UNROLL
      for (int index = 0; index < kWidth; ++index) codes[index] = weights.Codes(step, index);
      HEARTH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto x = StepValues(values(row), step);
        HEARTH_UNROLL
        for (int index = 0; index < kWidth; ++index) {
          if (kStarts && step == 0) {
            sums[row][index] = Dot::First(codes[index], x);
          } else {
            Dot::Next(sums[row][index], codes[index], x);
          }
        }
      }
    }
  }

  HEARTH_INLINE typename Simd::Int Get(int row, int index) const {
    return Dot::Widen(sums[row][index]);
  }

  HEARTH_INLINE static auto StepValues(const typename Dot::Value* values, int step) {
    if constexpr (requires { Dot::Values(values, step); }) {
      return Dot::Values(values, step);
    } else {
      return Splat<Word>(Load<uint32_t>(values + step * 4 / sizeof *values));
    }
  }

  typename Dot::Sum sums[kRows][kWidth];
};

template <class Dot>
concept HasSquares = requires(typename Dot::Word word) {
  Dot::NextSquare(word, word, word);
};

// The same over NextSquare, for codes that were unpacked and then given to ReorderForSquares.
template <class Simd, class Dot, int kRows, int kWidth>
struct SquareSums {
  using Word = typename Simd::Word;
  using Pair = uint64_t __attribute__((vector_size(16)));
  static constexpr int kPairs = (kRows + 1) / 2;

  template <int kSteps, bool kStarts, class Weights, class Values>
  HEARTH_INLINE void Add(const Weights& weights, const Values& values) {
    if constexpr (kStarts) *this = {};
    HEARTH_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      HEARTH_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        // An odd last row is its own partner.
        const Pair x = {Load<uint64_t>(values(2 * pair) + step / 2 * 8),
                        Load<uint64_t>(values(Min(2 * pair + 1, kRows - 1)) + step / 2 * 8)};
        HEARTH_UNROLL
        for (int index = 0; index < kWidth; ++index) {
          Dot::NextSquare(squares[pair][index][step % 2], weights.Codes(step, index), As<Word>(x));
        }
      }
    }
  }

  HEARTH_INLINE typename Simd::Int Get(int row, int index) const {
    const auto& [left, right] = squares[row / 2][index];
    return As<typename Simd::Int>(Pair{As<Pair>(left)[row % 2], As<Pair>(right)[row % 2]});
  }

  Word squares[kPairs][kWidth][2];
};

// Two steps of four weight rows become eight columns of rows 0 and 1, and of 2 and 3.
template <class Dot, class Word>
HEARTH_INLINE void ReorderForSquares(Word& first, Word& second) {
  if constexpr (HasSquares<Dot>) {
    const Word left = first, right = second;
    first = __builtin_shufflevector(left, right, 0, 4, 1, 5);
    second = __builtin_shufflevector(left, right, 2, 6, 3, 7);
  }
}

// Squares serve only unpacked weights: reordering the codes would cost a few rows all that they
// gain.
template <class Simd, class Dot, int kRows, int kWidth, bool kUnpacked>
using IntegerSums =
    std::conditional_t<kUnpacked && HasSquares<Dot>, SquareSums<Simd, Dot, kRows, kWidth>,
                       DotSums<Simd, Dot, kRows, kWidth>>;

}  // namespace hearth::kernels
