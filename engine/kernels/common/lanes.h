// Vectors at the end of a row of channels, and conversions between lanes and 8-bit codes. A `Simd`
// may supply quicker ways:
//
//   static Byte LoadMasked(const void*, int bytes);    // Zeros after them.
//   static void StoreMasked(Byte, void*, int bytes);
//   static Float LoadFloats(const float*, int count);  // With those two. Up to a whole vector.
//   static void StoreFloats(Float, float*, int count);
//   static Int Widen(Codes), Widen(Shorts);            // With zeros.
//   static Codes Narrow(Int);                          // The low bytes.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/network_kernels.h"

#define HEARTH_INLINE_LAMBDA __attribute__((always_inline))

namespace hearth::kernels {

// Each `count` is from 1 to kLanes.
template <class Simd>
class Lanes {
 public:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;
  static constexpr int kLanes = Simd::kLanes;
  // Otherwise a partial vector costs a call.
  static constexpr bool kHasMasks = requires { Simd::LoadMasked(nullptr, 1); };

  // Calls `body(at, count)` for each vector of a row. It is compiled twice, so that whole vectors
  // pay nothing for the last one.
  template <int kCount = kLanes, class Size, class Body>
  HEARTH_INLINE static void ForEach(Size size, const Body& body) {
    Size at = 0;
    for (; at + kCount <= size; at += kCount) body(at, kCount);
    if (at < size) body(at, static_cast<int>(size - at));
  }

  template <class Vector>
  HEARTH_INLINE static Vector LoadFirst(const void* from, int bytes) {
    if (bytes == sizeof(Vector)) return Load<Vector>(from);
    const auto some = LoadBytes(from, bytes);
    return Load<Vector>(&some);
  }

  template <class Vector>
  HEARTH_INLINE static void StoreFirst(Vector vector, void* to, int bytes) {
    if (bytes == sizeof(Vector)) return Store(vector, to);
    if constexpr (kHasMasks) {
      Simd::StoreMasked(vector, to, bytes);
    } else {
      StoreSlowly(vector, to, bytes);
    }
  }

  HEARTH_INLINE static Float LoadFloats(const float* from, int count) {
    return LoadFirst<Float>(from, count * 4);
  }
  HEARTH_INLINE static void StoreFloats(Float x, float* to, int count) {
    StoreFirst(x, to, count * 4);
  }
  HEARTH_INLINE static Int LoadCodes(const uint8_t* from, int count) {
    return Widen(LoadFirst<typename Simd::Codes>(from, count));
  }
  // Each lane's high half is zero.
  HEARTH_INLINE static Int LoadShorts(const int16_t* from, int count) {
    return Widen(LoadFirst<typename Simd::Shorts>(from, count * 2));
  }
  HEARTH_INLINE static Float ToFloat(Int x) { return __builtin_convertvector(x, Float); }

  // A Rounding, spread over the lanes.
  struct Rounder {
    HEARTH_INLINE explicit Rounder(const Rounding& rounding)
        : lowest(Splat<Float>(static_cast<float>(rounding.lowest - rounding.zero))),
          highest(Splat<Float>(static_cast<float>(rounding.highest - rounding.zero))),
          zero(Splat<Int>(rounding.zero)) {}

    // `steps` has been divided by the scale. NaN gives the lowest code.
    HEARTH_INLINE void StoreCodes(Float steps, uint8_t* to, int count) const {
      const Int codes = As<Int>(Min(highest, Max(lowest, steps)) + kRounder) + zero;
      if constexpr (requires { Simd::Narrow(codes); }) {
        StoreFirst(Simd::Narrow(codes), to, count);
      } else {
        StoreFirst(__builtin_convertvector(codes, typename Simd::Codes), to, count);
      }
    }

    Float lowest, highest;
    Int zero;
  };

 private:
  using Byte = typename Simd::Byte;

  template <class Vector>
  HEARTH_INLINE static Int Widen(Vector narrow) {
    if constexpr (requires { Simd::Widen(narrow); }) {
      return Simd::Widen(narrow);
    } else {
      return __builtin_convertvector(narrow, Int);
    }
  }

  HEARTH_INLINE static Byte LoadBytes(const void* from, int bytes) {
    if constexpr (kHasMasks) {
      return Simd::LoadMasked(from, bytes);
    } else {
      return LoadSlowly(from, bytes);
    }
  }

  [[gnu::noinline]] static Byte LoadSlowly(const void* from, int bytes) {
    Byte some{};
    std::memcpy(&some, from, Min<unsigned>(bytes, sizeof some));
    return some;
  }

  template <class Vector>
  [[gnu::noinline]] static void StoreSlowly(Vector vector, void* to, int bytes) {
    std::memcpy(to, &vector, Min<unsigned>(bytes, sizeof vector));
  }
};

}  // namespace hearth::kernels
