// What the kernels in this folder need of an instruction set, and helpers built on it.
//
// They are templates over a `Simd` type, written with the compiler's vector extensions:
//
//   struct Simd : Vectors<32, 16> {
//     static Float Fma(Float a, Float b, Float c);    // a * b + c
//     static Float LoadHalves(const Half*);           // One for each lane.
//     static Float LoadBytes(const int8_t*);          // One for each lane.
//     static void StoreHalves(Float, Half*);
//     static Byte Lookup(const uint8_t* table, Byte indices);   // Optional. Of 16 bytes.
//     static Word AddPairProducts(Word sum, Word a, Word b);    // Optional. Of 16-bit integers.
//   };
//
// Whatever two instruction sets share is always inlined. Otherwise the linker would keep one copy,
// perhaps the one that this CPU cannot run.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "engine/base/half.h"

#define HEARTH_INLINE [[gnu::always_inline]] inline
#define HEARTH_UNROLL _Pragma("GCC unroll 16")

namespace hearth::kernels {

template <int kBytes, int kRegisterCount>
struct Vectors {
  static constexpr int kRegisters = kRegisterCount;
  static constexpr int kLanes = kBytes / 4;
  // GCC drops the attribute from a dependent `using`.
  typedef float Float __attribute__((vector_size(kBytes)));
  typedef int32_t Int __attribute__((vector_size(kBytes)));
  typedef uint32_t Word __attribute__((vector_size(kBytes)));
  typedef uint16_t Short __attribute__((vector_size(kBytes)));
  typedef uint16_t Bfloat __attribute__((vector_size(kBytes / 2)));
  typedef uint8_t Byte __attribute__((vector_size(kBytes)));
  typedef int16_t SignedShort __attribute__((vector_size(kBytes)));
  // One for each lane.
  typedef uint8_t Codes __attribute__((vector_size(kBytes / 4)));
  typedef uint16_t Shorts __attribute__((vector_size(kBytes / 2)));
};

template <class To, class From>
HEARTH_INLINE To As(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector>
HEARTH_INLINE Vector Load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
HEARTH_INLINE void Store(Vector vector, void* to) {
  std::memcpy(to, &vector, sizeof vector);
}

template <class Vector, class Scalar>
HEARTH_INLINE Vector Splat(Scalar value) {
  return value - Vector{};
}

// Max and Min return `a` if either operand is NaN.
template <class T>
HEARTH_INLINE constexpr T Max(T a, T b) {
  return b > a ? b : a;
}

template <class T>
HEARTH_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

// Calls `body` with `count`, which is from 1 to kMost, as a compile-time constant.
template <int kMost, class Body>
HEARTH_INLINE void WithConstant(int count, const Body& body) {
  if (count == kMost) return body(std::integral_constant<int, kMost>{});
  if constexpr (kMost > 1) WithConstant<kMost - 1>(count, body);
}

template <int kDistance, class Vector, int... kLane>
HEARTH_INLINE Vector SwapLanes(Vector v, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(v, v, (kLane ^ kDistance)...);
}

// Leaves the combination of all lanes in every lane.
template <class Vector, class Combine, int kDistance = sizeof(Vector) / 8>
HEARTH_INLINE Vector Reduce(Vector v, Combine combine) {
  v = combine(v, SwapLanes<kDistance>(v, std::make_integer_sequence<int, sizeof v / 4>()));
  if constexpr (kDistance > 1) return Reduce<Vector, Combine, kDistance / 2>(v, combine);
  return v;
}

template <class Vector>
HEARTH_INLINE auto SumLanes(Vector v) {
  return Reduce(
      v, [](Vector a, Vector b) __attribute__((always_inline)) { return a + b; })[0];
}

template <class Vector>
HEARTH_INLINE auto MaxLanes(Vector v) {
  return Reduce(
      v, [](Vector a, Vector b) __attribute__((always_inline)) { return Max(a, b); })[0];
}

// Loads up to `count` floats; further lanes are zero.
template <class Float>
HEARTH_INLINE Float LoadSome(const float* from, int count) {
  if (count >= static_cast<int>(sizeof(Float) / sizeof(float))) return Load<Float>(from);
  Float vector{};
  for (int lane = 0; lane < count; ++lane) vector[lane] = from[lane];
  return vector;
}

template <class Float>
HEARTH_INLINE void StoreSome(Float vector, float* to, int count) {
  if (count >= static_cast<int>(sizeof(Float) / sizeof(float))) return Store(vector, to);
  for (int lane = 0; lane < count; ++lane) to[lane] = vector[lane];
}

// Adding this rounds a small float to an integer, which then stands in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23f;

template <class Simd>
HEARTH_INLINE typename Simd::Int RoundToInt(typename Simd::Float x) {
  return As<typename Simd::Int>(As<typename Simd::Word>(x + kRounder) - As<uint32_t>(kRounder));
}

// The bits of |x|. They sort as the magnitudes do, with NaN highest, so a maximum propagates NaN.
template <class Simd>
HEARTH_INLINE typename Simd::Int MagnitudeBits(typename Simd::Float x) {
  return As<typename Simd::Int>(x) & 0x7FFFFFFF;
}

// Accurate to two units in the last place. Returns exactly 0 below -87, and propagates NaN.
template <class Simd>
HEARTH_INLINE typename Simd::Float Exp(typename Simd::Float x) {
  using Float = typename Simd::Float;
  const Float bounded = Min(x, Splat<Float>(88.0f));
  const Float shifted = Simd::Fma(bounded, Splat<Float>(1.44269504f), Splat<Float>(kRounder));
  const Float n = shifted - kRounder;
  // ln 2 in two parts, the first so short that n times it is exact.
  Float r = Simd::Fma(n, Splat<Float>(-0.693145751953125f), bounded);
  r = Simd::Fma(n, Splat<Float>(-1.42860682e-6f), r);
  Float series = Splat<Float>(1.0f / 5040);
  constexpr float kTaylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  HEARTH_UNROLL
  for (const float term : kTaylor) series = Simd::Fma(series, r, Splat<Float>(term));
  const auto power = As<Float>((As<typename Simd::Word>(shifted) + 127) << 23);
  return x < -87.0f ? Float{} : series * power;
}

template <class Simd>
HEARTH_INLINE typename Simd::Float Tanh(typename Simd::Float x) {
  using Float = typename Simd::Float;
  // Near zero the quotient loses its digits, which a soft cap would then multiply.
  const Float square = x * x;
  Float series = Splat<Float>(62.0f / 2835);
  constexpr float kTaylor[] = {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f};
  HEARTH_UNROLL
  for (const float term : kTaylor) series = Simd::Fma(series, square, Splat<Float>(term));
  return square < 0.09f ? series * x : 1.0f - 2.0f / (Exp<Simd>(x + x) + 1.0f);
}

}  // namespace hearth::kernels
