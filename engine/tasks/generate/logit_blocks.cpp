#include "engine/tasks/generate/logit_blocks.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

namespace hearth {
namespace {

// The width that SSE2 and NEON both have, so no choice is needed at run time.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

Floats Load(const float* values) {
  Floats vector;
  std::memcpy(&vector, values, sizeof vector);
  return vector;
}

Floats Max(Floats a, Floats b) { return a > b ? a : b; }

// Calls `visit(index, block)` on each whole block; the last is filled up with `padding`.
template <class Visit>
void ForEachBlock(std::span<const float> values, float padding, Visit visit) {
  const size_t whole = values.size() / kLogitBlock;
  for (size_t index = 0; index < whole; ++index) visit(index, &values[index * kLogitBlock]);
  if (values.size() % kLogitBlock == 0) return;
  float last[kLogitBlock];
  std::ranges::fill(last, padding);
  std::ranges::copy(values.subspan(whole * kLogitBlock), last);
  visit(whole, last);
}

// 2^x for x <= 0, within 3e-6 of its value, and exactly 1 at 0.
Floats Exp2(Floats x) {
  constexpr float kLowest = -100;
  // Adding this rounds to a whole number, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const Floats clamped = Max(x, Floats{} + kLowest);
  const Floats rounded = clamped + kRounder;
  const Floats r = (clamped - (rounded - kRounder)) * 0.69314718F;
  const Floats series =
      1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120)))));
  const Words scaled = std::bit_cast<Words>(series) + (std::bit_cast<Words>(rounded) << 23);
  return x > kLowest ? std::bit_cast<Floats>(scaled) : Floats{};
}

}  // namespace

bool FindBlockMaxima(std::span<const float> logits, std::span<float> maxima) {
  Floats poison{};  // x * 0 is 0 if x is finite, else NaN.
  ForEachBlock(logits, std::numeric_limits<float>::lowest(), [&](size_t index, const float* block) {
    Floats top = Load(block);
    for (size_t i = 0; i < kLogitBlock; i += 4 * kLanes) {
      const Floats a = Load(block + i);
      const Floats b = Load(block + i + kLanes);
      const Floats c = Load(block + i + 2 * kLanes);
      const Floats d = Load(block + i + 3 * kLanes);
      top = Max(top, Max(Max(a, b), Max(c, d)));
      poison += (a * 0 + b * 0) + (c * 0 + d * 0);
    }
    maxima[index] = std::max({top[0], top[1], top[2], top[3]});
  });
  return poison[0] + poison[1] + poison[2] + poison[3] == 0;
}

void ToWeights(std::span<float> logits, float top, float temperature) {
  // Finite even for a denormal temperature, since 0 times infinity would be NaN.
  const float scale = std::min(1.44269504F / temperature, std::numeric_limits<float>::max());
  const auto convert = [&](float* values, size_t count) {
    Floats vector = Floats{} + top;
    std::memcpy(&vector, values, count * sizeof(float));
    vector = Exp2((vector - top) * scale);
    std::memcpy(values, &vector, count * sizeof(float));
  };
  size_t i = 0;
  for (; i + kLanes <= logits.size(); i += kLanes) convert(&logits[i], kLanes);
  if (i < logits.size()) convert(&logits[i], logits.size() - i);
}

double SumBlocks(std::span<const float> weights, std::span<float> sums) {
  double total = 0;
  ForEachBlock(weights, 0, [&](size_t index, const float* block) {
    Floats sum{};
    for (size_t i = 0; i < kLogitBlock; i += 2 * kLanes) {
      sum += Load(block + i) + Load(block + i + kLanes);
    }
    sums[index] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
    total += sums[index];
  });
  return total;
}

}  // namespace hearth
