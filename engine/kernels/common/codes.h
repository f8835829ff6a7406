// Functions of single 8-bit codes, and the conversions between codes and floats.
#pragma once

#include "engine/kernels/common/lanes.h"

namespace hearth::kernels {

template <class Simd>
void QuantizeFloats(const float* x, int64_t size, const Rounding& rounding, uint8_t* out) {
  using L = Lanes<Simd>;
  const typename L::Rounder rounder(rounding);
  // It divides, since a product with the inverse would round some ties the other way.
  L::ForEach(size, [&, scale = rounding.scale](int64_t at, int count) HEARTH_INLINE_LAMBDA {
    rounder.StoreCodes(L::LoadFloats(x + at, count) / scale, out + at, count);
  });
}

template <class Simd>
void DequantizeCodes(const uint8_t* codes, int64_t size, const Rounding& rounding, float* out) {
  using L = Lanes<Simd>;
  const int sign = rounding.lowest < 0 ? 0x80 : 0, zero = rounding.zero + sign;
  L::ForEach(size, [=, scale = rounding.scale](int64_t at, int count) HEARTH_INLINE_LAMBDA {
    const auto steps = (L::LoadCodes(codes + at, count) ^ sign) - zero;
    L::StoreFloats(L::ToFloat(steps) * scale, out + at, count);
  });
}

template <class Simd>
std::array<float, 2> FindRange(const float* x, int64_t size) {
  typename Simd::Float least{}, greatest{};
  Lanes<Simd>::ForEach(size, [&](int64_t at, int count) HEARTH_INLINE_LAMBDA {
    const auto some = Lanes<Simd>::LoadFloats(x + at, count);
    least = Min(least, some);
    greatest = Max(greatest, some);
  });
  return {-MaxLanes(-least), MaxLanes(greatest)};
}

// A `Simd` may have `Byte LookupAny(const uint8_t* table, Byte codes)`, for all 256 entries.
template <class Simd>
void LookUpCodes(const uint8_t* table, const uint8_t* codes, int rows, int64_t size, size_t stride,
                 uint8_t* out) {
  using Byte = typename Simd::Byte;
  using L = Lanes<Simd>;
  for (int row = 0; row < rows; ++row) {
    const uint8_t* from = codes + row * stride;
    uint8_t* to = out + row * stride;
    int64_t done = 0;
    if constexpr (requires { Simd::LookupAny; }) {
      done = requires { Simd::LoadMasked; }
      ? size : size - size % int64_t{sizeof(Byte)};
      L::template ForEach<sizeof(Byte)>(done, [&](int64_t at, int count) HEARTH_INLINE_LAMBDA {
        const auto some = L::template LoadFirst<Byte>(from + at, count);
        L::StoreFirst(Simd::LookupAny(table, some), to + at, count);
      });
    }
    for (; done < size; ++done) to[done] = table[from[done]];
  }
}

template <class Simd>
void CombineCodes(const CodeOperand& left, const CodeOperand& right, bool multiplies, int64_t size,
                  const Rounding& rounding, uint8_t* out) {
  using L = Lanes<Simd>;
  const typename L::Rounder rounder(rounding);
  const auto load = [](const CodeOperand& x, int64_t at, int count) HEARTH_INLINE_LAMBDA {
    const auto codes =
        x.repeats ? Splat<typename Simd::Int>(int{*x.codes}) : L::LoadCodes(x.codes + at, count);
    return L::ToFloat(codes - x.zero) * x.scale;
  };
  const CodeOperand a = left, b = right;
  const float inverse = 1 / rounding.scale;
  L::ForEach(size, [&](int64_t at, int count) HEARTH_INLINE_LAMBDA {
    const auto x = load(a, at, count), y = load(b, at, count);
    rounder.StoreCodes((multiplies ? x * y : x + y) * inverse, out + at, count);
  });
}

}  // namespace hearth::kernels
