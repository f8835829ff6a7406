#include "engine/kernels/linear_attention.h"

#include <cmath>

#include "engine/kernels/partial_attention.h"

namespace hearth {
namespace {

TokenFloats Shifted(const TokenFloats& floats, size_t offset) {
  return {floats.data != nullptr ? floats.data + offset : nullptr, floats.stride};
}

}  // namespace

LinearAttention::Operands LinearAttention::Operands::From(int64_t token) const {
  Operands later = *this;
  for (TokenFloats* floats : {&later.query, &later.key, &later.value, &later.decay, &later.beta})
    *floats = Shifted(*floats, token * floats->stride);
  if (out != nullptr) later.out += token * out_stride;
  return later;
}

Result<LinearAttention> LinearAttention::Of(const Widths& widths, int64_t query_heads,
                                            int64_t value_heads, float scale) {
  const auto divides = [](int64_t part, int64_t whole) {
    return part > 0 && whole > 0 && whole % part == 0;
  };
  HEARTH_REQUIRE(divides(query_heads, widths.query) && divides(value_heads, widths.value) &&
                     (divides(query_heads, value_heads) || divides(value_heads, query_heads)),
                 "its queries and values do not fit {} and {} heads", query_heads, value_heads);
  const int64_t key_size = widths.query / query_heads, value_size = widths.value / value_heads;
  HEARTH_REQUIRE(divides(key_size, widths.key) && divides(widths.key / key_size, value_heads),
                 "its keys do not fit its heads");
  HEARTH_REQUIRE(
      widths.decay == 0 || widths.decay == value_heads || widths.decay == value_heads * key_size,
      "its decay is neither for each head nor for each element of a key");
  HEARTH_REQUIRE(widths.beta <= 1 || widths.beta == value_heads, "its beta does not fit its heads");
  // A state-space layer with a decay for each channel has a head for each channel.
  constexpr int64_t kMostHeads = 1 << 14;
  if (std::max(query_heads, value_heads) > kMostHeads ||
      std::max(key_size, value_size) > kMaxHeadSize) {
    return Fail(ErrorCode::kUnsupported, "it has over {} heads, or heads wider than {}", kMostHeads,
                kMaxHeadSize);
  }
  return LinearAttention{static_cast<int>(query_heads),
                         static_cast<int>(widths.key / key_size),
                         static_cast<int>(value_heads),
                         static_cast<int>(key_size),
                         static_cast<int>(value_size),
                         static_cast<int>(widths.decay),
                         static_cast<int>(widths.beta),
                         scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(key_size))};
}

void LinearAttention::Run(const KernelSet& kernels, int block, const Operands& operands, int tokens,
                          float* state, float* spare) const {
  if (tokens == 0) return;
  const int head = block / blocks_per_head();
  const int column = block % blocks_per_head() * kRecurrenceColumns;
  const TokenFloats key = Shifted(operands.key, head / (value_heads / key_heads) * key_size);
  RecurrenceTile tile{.state = state,
                      .key_size = key_size,
                      .columns = std::min(kRecurrenceColumns, value_size - column),
                      .tokens = tokens,
                      .query = key,
                      .key = key,
                      .value = Shifted(operands.value, head * value_size + column),
                      .decay = Shifted(operands.decay, head * (decay_width / value_heads)),
                      .beta = Shifted(operands.beta, beta_width > 1 ? head : 0),
                      .decays_by_key = decay_width > value_heads,
                      .scale = scale,
                      .out_stride = operands.out_stride};
  if (operands.out == nullptr) return kernels.recur(tile);
  // Models with several queries for a state are rare, so all but the last just run on a copy.
  const int readers = std::max(1, query_heads / value_heads);
  for (int reader = 0; reader < readers; ++reader) {
    const int out_head = head * readers + reader;
    tile.state = reader + 1 < readers ? spare : state;
    if (tile.state == spare) std::copy_n(state, block_floats(), spare);
    tile.query =
        Shifted(operands.query, out_head / std::max(1, value_heads / query_heads) * key_size);
    tile.out = operands.out + out_head * value_size + column;
    kernels.recur(tile);
  }
}

}  // namespace hearth
