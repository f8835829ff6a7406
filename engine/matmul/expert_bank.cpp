#include "engine/matmul/expert_bank.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "engine/base/memory.h"
#include "engine/matmul/float_product.h"
#include "engine/matmul/product_tasks.h"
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

struct ExpertBank::Work {
  const KernelSet& kernels;
  ThreadPool& threads;
  std::byte* rounded;
  int expert;
  int rows;
};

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
  for (const Weights& matrix : matrices_) {
    if (!matrix.quantized) continue;
    const PanelLayout& layout = matrix.quantized->layout;
    rounded = std::max(rounded, kernels.product(layout.format).block_bytes * layout.blocks());
  }
  return MemberBytes(rows) + rows * (RowBytes() + rounded);
}

void ExpertBank::Multiply(const Work& work, Part part, FunctionRef<const float*(int64_t)> input,
                          const StridedRows& out) const {
  const Weights& matrix = Matrix(work.expert, part);
  if (matrix.check != nullptr) matrix.check->Run();
  if (matrix.quantized) {
    const ProductKernels product = work.kernels.product(matrix.quantized->layout.format);
    for (int row = 0; row < work.rows; ++row) {
      product.quantize(input(row), matrix.columns, row, work.rows, work.rounded);
    }
    const int pairs = matrix.quantized->layout.pairs();
    const int task_pairs = PairsPerTask(matrix);
    work.threads.For(CeilDiv(pairs, task_pairs), [&](int task, int /*thread*/) {
      product.multiply(*matrix.quantized, task * task_pairs,
                       std::min(pairs, (task + 1) * task_pairs), work.rounded, work.rows, out.data,
                       out.stride);
    });
  } else {
    const FloatProduct product{matrix, work.rows, input, out.data, out.stride};
    work.threads.For(static_cast<int>(product.tasks()),
                     [&](int task, int /*thread*/) { product.RunTask(work.kernels, task); });
  }
  if (biases_[part].empty()) return;
  const float* bias = biases_[part].data() + static_cast<size_t>(work.expert) * matrix.rows;
  for (int row = 0; row < work.rows; ++row) {
    std::transform(out[row], out[row] + matrix.rows, bias, out[row], std::plus());
  }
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

void ExpertBank::Run(const KernelSet& kernels, ThreadPool& threads, const RoutedRows& rows,
                     std::byte* scratch) const {
  auto* members = reinterpret_cast<Member*>(scratch);
  scratch += MemberBytes(rows.count);
  const StridedRows gate{reinterpret_cast<float*>(scratch), Stride(inner())};
  const StridedRows up{gate[rows.count], Stride(inner())};
  const StridedRows down{up[rows.count], Stride(width())};
  const auto x = [&](int64_t member) -> const float* { return rows.x[members[member].row]; };
  const auto hidden = [&](int64_t member) -> const float* {
    return gate[static_cast<int>(member)];
  };

  for (int row = 0; row < rows.count; ++row) std::fill_n(rows.out[row], width(), 0);
  for (int expert = 0; expert < experts(); ++expert) {
    const Work work{kernels, threads, scratch + rows.count * RowBytes(), expert,
                    FindMembers(rows, expert, members)};
    if (work.rows == 0) continue;
    Multiply(work, kGate, x, gate);
    if (function_.gated) Multiply(work, kUp, x, up);
    for (int member = 0; member < work.rows; ++member) Activate(kernels, gate[member], up[member]);
    Multiply(work, kDown, hidden, down);
    for (int member = 0; member < work.rows; ++member) {
      float* out = rows.out[members[member].row];
      std::transform(
          out, out + width(), down[member], out,
          [share = members[member].share](float sum, float y) { return sum + share * y; });
    }
  }
}

}  // namespace hearth
