// Norms, activations and softmax.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd>
void Normalize(const Normalization& norm, const float* input, float* out) {
  using Float = typename Simd::Float;
  constexpr int kLanes = Simd::kLanes;
  const int size = norm.size;
  const int whole = size / kLanes * kLanes;
  float mean = 0;
  if (norm.centered) {
    Float sum{};
    for (int at = 0; at < size; at += kLanes) sum += LoadSome<Float>(input + at, size - at);
    mean = SumLanes(sum) / static_cast<float>(size);
  }
  Float squares{};
  for (int at = 0; at < whole; at += kLanes) {
    const Float x = Load<Float>(input + at) - mean;
    squares += x * x;
  }
  float total = SumLanes(squares);
  for (int at = whole; at < size; ++at) total += (input[at] - mean) * (input[at] - mean);
  // An overflow must show as NaN, not as a row of zeros.
  const float inverse =
      1 / __builtin_sqrtf(total / static_cast<float>(size) + norm.epsilon) + total * 0;
  for (int at = 0; at < size; at += kLanes) {
    const int left = size - at;
    Float y = (LoadSome<Float>(input + at, left) - mean) * inverse *
              LoadSome<Float>(norm.weight + at, left);
    if (norm.bias != nullptr) y += LoadSome<Float>(norm.bias + at, left);
    StoreSome(y, out + at, left);
  }
}

// The normal distribution's CDF, from Abramowitz and Stegun's 7.1.26: within 1e-7.
template <class Simd>
HEARTH_INLINE typename Simd::Float NormalCdf(typename Simd::Float x) {
  using Float = typename Simd::Float;
  const Float z = As<Float>(MagnitudeBits<Simd>(x)) * 0.70710678f;
  const Float t = 1.0f / Simd::Fma(z, Splat<Float>(0.3275911f), Splat<Float>(1.0f));
  Float series = Splat<Float>(1.061405429f);
  constexpr float kTerms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  HEARTH_UNROLL
  for (const float term : kTerms) series = Simd::Fma(series, t, Splat<Float>(term));
  const Float tail = 0.5f * series * t * Exp<Simd>(-z * z);
  return x < 0.0f ? tail : 1.0f - tail;
}

// log(1 + e) is 2 atanh(e / (2 + e)), whose series converges quickly for e up to 1.
template <class Simd>
HEARTH_INLINE typename Simd::Float Softplus(typename Simd::Float x) {
  using Float = typename Simd::Float;
  const Float e = Exp<Simd>(-As<Float>(MagnitudeBits<Simd>(x)));
  const Float s = e / (2.0f + e);
  Float series{};
  HEARTH_UNROLL
  for (int power = 15; power > 0; power -= 2) {
    series = Simd::Fma(series, s * s, Splat<Float>(2.0f / static_cast<float>(power)));
  }
  return Max(x, Float{}) + series * s;
}

template <class Simd>
void Activate(Activation activation, const float* input, const float* factor, int count,
              float* out) {
  using Float = typename Simd::Float;
  const auto map = [&](auto function) {
    for (int at = 0; at < count; at += Simd::kLanes) {
      Float y = function(LoadSome<Float>(input + at, count - at));
      if (factor != nullptr) y *= LoadSome<Float>(factor + at, count - at);
      StoreSome(y, out + at, count - at);
    }
  };
  switch (activation) {
    case Activation::kSilu: return map([](Float x) { return x / (1.0f + Exp<Simd>(-x)); });
    case Activation::kGelu: return map([](Float x) { return x * NormalCdf<Simd>(x); });
    case Activation::kGeluTanh:
      // (1 + tanh(u)) / 2 is the sigmoid of 2u.
      return map([](Float x) {
        return x / (1.0f + Exp<Simd>(-1.59576912f * (x + 0.044715f * x * x * x)));
      });
    case Activation::kRelu: return map([](Float x) { return Max(x, Float{}); });
    case Activation::kSigmoid: return map([](Float x) { return 1.0f / (1.0f + Exp<Simd>(-x)); });
    case Activation::kTanh: return map([](Float x) { return Tanh<Simd>(x); });
    case Activation::kExp: return map([](Float x) { return Exp<Simd>(x); });
    case Activation::kSoftplus: return map([](Float x) { return Softplus<Simd>(x); });
    case Activation::kAbs: return map([](Float x) { return As<Float>(MagnitudeBits<Simd>(x)); });
    case Activation::kSqrt:
      return map([](Float x) {
        for (int lane = 0; lane < Simd::kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
        return x;
      });
    case Activation::kReciprocal: return map([](Float x) { return 1.0f / x; });
    case Activation::kLog:  // Only routers take it, of a few scores.
      return map([](Float x) {
        for (int lane = 0; lane < Simd::kLanes; ++lane) x[lane] = __builtin_logf(x[lane]);
        return x;
      });
  }
}

template <class Simd>
void Softmax(const float* input, int count, float* out) {
  using Float = typename Simd::Float;
  constexpr int kLanes = Simd::kLanes;
  const int whole = count / kLanes * kLanes;
  auto tail = Splat<Float>(-__builtin_inff());
  for (int at = whole; at < count; ++at) tail[at - whole] = input[at];
  Float largest = tail;
  for (int at = 0; at < whole; at += kLanes) largest = Max(largest, Load<Float>(input + at));
  const float maximum = MaxLanes(largest);
  tail = Exp<Simd>(tail - maximum);
  Float sum = tail;
  for (int at = 0; at < whole; at += kLanes) {
    const Float weight = Exp<Simd>(Load<Float>(input + at) - maximum);
    sum += weight;
    Store(weight, out + at);
  }
  const float inverse = 1 / SumLanes(sum);
  for (int at = 0; at < whole; at += kLanes) Store(Load<Float>(out + at) * inverse, out + at);
  StoreSome(tail * inverse, out + whole, count - whole);
}

}  // namespace hearth::kernels
