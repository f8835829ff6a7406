#include "engine/tasks/check/kernel_check.h"

#include <fmt/format.h>

#include <random>

#include "engine/tensor/difference.h"

namespace hearth {
namespace {

using Floats = std::vector<float>;

// Sets differ in whether they fuse a multiply and an add, and in the order of a sum's lanes.
constexpr double kTolerance = 1e-4;

constexpr int kOutputs = 3 * kPanelRows;
constexpr int kColumns = 288;

Floats Random(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 4001) / 1000 - 2;
  return values;
}

// On cache lines, as the kernels' operands are.
struct alignas(kCacheLineBytes) Line {
  std::byte bytes[kCacheLineBytes];
};
std::vector<Line> Lines(size_t bytes) { return std::vector<Line>(CeilDiv(bytes, sizeof(Line))); }

Floats MultiplyQuantized(const KernelSet& kernels, const QuantizedFormat& format, int rows) {
  const PanelLayout layout{format, kOutputs, kColumns};
  std::vector<Line> storage = Lines(layout.bytes());
  auto* weights = reinterpret_cast<std::byte*>(storage.data());
  std::mt19937 random(1);
  for (size_t at = 0; at < layout.bytes(); ++at) {
    const bool is_scale = at >= layout.scales_offset() && at < layout.zeros_offset();
    // The high byte of a half float near 1/128, or of a bfloat16 near 1/64.
    weights[at] =
        static_cast<std::byte>(is_scale && at % 2 == 1       ? (format.rotated ? 0x3C : 0x20)
                               : at >= layout.zeros_offset() ? random() % (1 << format.bits)
                                                             : random());
  }
  if (format.rotated) {
    std::ranges::copy(std::as_bytes(std::span<const float>(Random(layout.padded_columns(), 0))),
                      weights + layout.factors_offset());
  }
  const ProductKernels product = kernels.product(format);
  std::vector<Line> rounded = Lines(rows * product.row_bytes(layout));
  auto* activations = reinterpret_cast<std::byte*>(rounded.data());
  for (int row = 0; row < rows; ++row) {
    product.quantize({layout, weights}, Random(kColumns, row).data(), row, rows, activations);
  }
  Floats out(size_t{kOutputs} * rows);
  product.multiply({layout, weights}, 0, layout.pairs(), activations, rows, out.data(), kOutputs);
  return out;
}

Floats MultiplyFloats(const KernelSet& kernels) {
  const Floats panels = Random(size_t{kOutputs} * kColumns, 1), input = Random(kColumns + 7, 2);
  std::array<const float*, 7> rows;
  for (size_t row = 0; row < rows.size(); ++row) rows[row] = input.data() + row;
  Floats out(rows.size() * kOutputs);
  kernels.multiply_floats({panels.data(), kOutputs, kColumns, rows.data(), rows.size(), nullptr,
                           nullptr, out.data(), kOutputs, 1});
  return out;
}

Floats Attend(const KernelSet& kernels, KvType type) {
  constexpr int kSize = 64;
  AttentionTile tile{.layout = {type, kSize}, .scale = 0.125f, .count = kTileQueries};
  std::vector<Line> storage = Lines(tile.layout.bytes());
  auto* slab = reinterpret_cast<std::byte*>(storage.data());
  for (int slot = 0; slot < kPageTokens; ++slot) {
    const Floats pair = Random(size_t{2} * kSize, slot);
    kernels.StoreKv(tile.layout, pair.data(), pair.data() + kSize, slot, slab);
  }
  tile.slabs[0] = slab;
  const Floats queries = Random(size_t{kTileQueries} * kSize, 99);
  Floats out(queries.size());
  std::array<PartialAttention, kTileQueries> partials;
  for (int query = 0; query < kTileQueries; ++query) {
    tile.queries[query] = {&queries[query * kSize], 0, kPageTokens - query, &out[query * kSize],
                           &partials[query]};
  }
  kernels.Attend(tile);
  return out;
}

Floats MapRows(const KernelSet& kernels) {
  constexpr int kSize = 203;
  const Floats input = Random(kSize, 1), weight = Random(kSize, 2);
  Floats out;
  const auto next = [&] { return &*out.insert(out.end(), kSize, 0); };
  for (const bool centered : {false, true}) {
    kernels.normalize({weight.data(), nullptr, kSize, 1e-5f, centered}, input.data(), next());
  }
  for (int activation = 0; activation < static_cast<int>(Activation::kSqrt); ++activation) {
    kernels.activate(static_cast<Activation>(activation), input.data(), nullptr, kSize, next());
  }
  kernels.softmax(input.data(), kSize, next());
  return out;
}

Floats Recur(const KernelSet& kernels) {
  constexpr int kTokens = 3, kSize = kRecurrenceColumns;
  const Floats input = Random(size_t{kTokens} * kSize, 1), gates(kTokens, 0.02f);
  Floats state = Random(size_t{kSize} * kSize, 2), out(input.size() + kSize);
  const TokenFloats rows{input.data(), kSize}, gate{gates.data(), 1};
  kernels.recur({state.data(), kSize, kSize, kTokens, rows, rows, rows, gate, gate, false, 1,
                 out.data(), kSize});
  kernels.convolve(std::array{input.data(), input.data() + kSize}, state.data(), nullptr, kSize,
                   &out[input.size()]);
  return out;
}

}  // namespace

Status CheckKernels(const KernelSet& kernels) {
  const auto check = [&](std::string_view name, const auto& run) -> Status {
    const Floats own = run(kernels), portable = run(SupportedKernelSets().back());
    const Shape shape = {std::ssize(own)};
    const double error =
        Compare(Tensor::Of(shape, own), Tensor::Of(shape, portable)).relative_error;
    if (error <= kTolerance) return {};
    return Fail(ErrorCode::kNumerical, "its {} differs from the portable one by {:.3g}", name,
                error);
  };
  for (const QuantizedFormat& format : std::initializer_list<QuantizedFormat>{
           {4},
           {8},
           QuantizedFormat::Rotated(4),
           QuantizedFormat::Rotated(8),
           {4, kMinGroup},
           {8, kMinGroup, true},
           {4, 128, true},
           {.bits = 4, .float_activations = true},
           {.bits = 8, .zero_points = true, .float_activations = true}}) {
    for (const int rows : {1, 3, 19}) {
      HEARTH_TRY(check(fmt::format("{}-bit product", format.bits),
                       [&](const KernelSet& set) { return MultiplyQuantized(set, format, rows); }));
    }
  }
  for (const KvType type : {KvType::kF32, KvType::kF16, KvType::kQ8, KvType::kQ16}) {
    HEARTH_TRY(check(fmt::format("{} attention", Name(type)),
                     [&](const KernelSet& set) { return Attend(set, type); }));
  }
  HEARTH_TRY(check("float product", MultiplyFloats));
  HEARTH_TRY(check("recurrence", Recur));
  return check("norm or activation", MapRows);
}

}  // namespace hearth
