#include "engine/matmul/expert_bank.h"

#include <algorithm>
#include <limits>

#include "engine/base/memory.h"
#include "engine/package/tensor_check.h"

namespace hearth {
namespace {

// A row that goes through the current expert.
struct Member {
  int row;
  float share;
};

size_t Stride(int width) { return RoundUp(width, kPanelRows); }

size_t MemberBytes(int rows) { return RoundUp(rows * sizeof(Member), kCacheLineBytes); }

int FindMembers(const RoutedRows& rows, int expert, Member* members) {
  int count = 0;
  for (int row = 0; row < rows.count; ++row) {
    float share = 0;
    for (int at = 0; at < rows.chosen; ++at) {
      if (rows.choices[row][at] == static_cast<float>(expert)) share += rows.shares[row][at];
    }
    if (share != 0) members[count++] = {row, share};
  }
  return count;
}

}  // namespace

Result<ExpertBank> ExpertBank::Create(const ExpertFunction& function, std::vector<Weights> matrices,
                                      const Biases& biases) {
  ExpertBank bank(function, std::move(matrices), biases);
  bool fits = bank.experts() > 0 && bank.matrices_.size() % bank.parts() == 0 &&
              function.alpha != 0 && function.limit >= 0;
  for (int expert = 0; fits && expert < bank.experts(); ++expert) {
    for (const Part part : {kGate, kUp, kDown}) {
      if (part == kUp && !function.gated) continue;
      const Weights& matrix = bank.Matrix(expert, part);
      const size_t bias_size = static_cast<size_t>(bank.experts()) * matrix.rows;
      fits = fits && matrix.rows == (part == kDown ? bank.width() : bank.inner()) &&
             matrix.columns == (part == kDown ? bank.inner() : bank.width()) &&
             (biases[part].empty() || biases[part].size() == bias_size);
    }
  }
  if (fits) return bank;
  return Fail(ErrorCode::kBadFile, "its experts' weights, biases and function do not fit together");
}

size_t ExpertBank::RowBytes() const {
  return (2 * Stride(inner()) + Stride(width())) * sizeof(float);
}

size_t ExpertBank::ScratchBytes(const KernelSet& kernels, int rows) const {
  size_t rounded = 0;
  for (int expert = 0; expert < experts(); ++expert) {
    const ProductPart inward[] = {{&Matrix(expert, kGate)}, {&Matrix(expert, kUp)}};
    const ProductPart outward[] = {{&Matrix(expert, kDown)}};
    rounded = std::max({rounded, ProductScratchBytes(kernels, {inward, parts() - 1u}, rows),
                        ProductScratchBytes(kernels, outward, rows)});
  }
  return MemberBytes(rows) + rows * RowBytes() + rounded;
}

// Verifies the matrix, which is about to be read.
ProductPart ExpertBank::PartOf(int expert, Part part, const StridedRows& out) const {
  const Weights& matrix = Matrix(expert, part);
  if (matrix.check != nullptr) matrix.check->Run();
  const std::span<const float> bias = Bias(expert, part);
  return {&matrix, out.data, out.stride, bias.empty() ? nullptr : bias.data()};
}

// Leaves the result in `gate`.
void ExpertBank::Activate(const KernelSet& kernels, float* gate, float* up) const {
  const auto [activation, gated, alpha, beta, given_limit] = function_;
  if (gated && (alpha != 1 || beta != 0 || given_limit != 0)) {
    const float limit = given_limit != 0 ? given_limit : std::numeric_limits<float>::infinity();
    for (int at = 0, end = inner(); at < end; ++at) {
      gate[at] = alpha * std::min(gate[at], limit);
      up[at] = (std::clamp(up[at], -limit, limit) + beta) / alpha;
    }
  }
  kernels.activate(activation, gate, gated ? up : nullptr, inner(), gate);
}

void ExpertBank::Run(const ProductContext& context, const RoutedRows& rows) const {
  auto* members = reinterpret_cast<Member*>(context.scratch);
  std::byte* scratch = context.scratch + MemberBytes(rows.count);
  ProductContext products = context;
  products.scratch = scratch + rows.count * RowBytes();
  const StridedRows gate{reinterpret_cast<float*>(scratch), Stride(inner())};
  const StridedRows up{gate[rows.count], Stride(inner())};
  const StridedRows down{up[rows.count], Stride(width())};
  const auto x = [&](int64_t member) -> const float* { return rows.x[members[member].row]; };
  const auto hidden = [&](int64_t member) -> const float* {
    return gate[static_cast<int>(member)];
  };

  for (int row = 0; row < rows.count; ++row) std::fill_n(rows.out[row], width(), 0);
  for (int expert = 0; expert < experts(); ++expert) {
    const int count = FindMembers(rows, expert, members);
    if (count == 0) continue;
    std::array<ProductPart, 2> inward = {PartOf(expert, kGate, gate)};
    if (function_.gated) inward[1] = PartOf(expert, kUp, up);
    Multiply(products, {count, x}, std::span(inward).first(parts() - 1));
    for (int member = 0; member < count; ++member)
      Activate(context.kernels, gate[member], up[member]);
    Multiply(products, {count, hidden}, std::array{PartOf(expert, kDown, down)});
    for (int member = 0; member < count; ++member) {
      float* out = rows.out[members[member].row];
      std::transform(
          out, out + width(), down[member], out,
          [share = members[member].share](float sum, float y) { return sum + share * y; });
    }
  }
}

}  // namespace hearth
