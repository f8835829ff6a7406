// The feed-forward networks of a mixture of experts, for both paths. Only the matrices of chosen
// experts are read, and only then verified, so the others need never be in memory.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/base/result.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/weights.h"

namespace hearth {

// The inputs of hearth.Experts. From kMatrices on, each expert has its gate, up and down.
namespace expert_input {
inline constexpr int kX = 0, kShares = 1, kChoices = 2, kBiases = 3, kMatrices = 6;
}  // namespace expert_input

// With g = min(gate, limit), it is activation(alpha * g) / alpha * (clamp(up, limit) + beta).
struct ExpertFunction {
  Activation activation = Activation::kSilu;
  bool gated = true;  // Else there is no up, and no product with it.
  float alpha = 1;
  float beta = 0;
  float limit = 0;  // 0 for none.
};

struct StridedRows {
  float* data;
  size_t stride;

  float* operator[](int row) const { return data + row * stride; }
};

struct RoutedRows {
  int count;
  int chosen;  // How many shares and choices a row has. A choice that is no expert adds nothing.
  StridedRows x, shares, choices, out;
};

class ExpertBank {
 public:
  // Those of the gates, the ups and the downs: empty, or a row for each expert.
  using Biases = std::array<std::span<const float>, 3>;

  static Result<ExpertBank> Create(const ExpertFunction& function, std::vector<Weights> matrices,
                                   const Biases& biases);

  int width() const { return matrices_[0].columns; }
  size_t ScratchBytes(const KernelSet& kernels, int rows) const;

  // A row's experts are summed in the order of their numbers, whichever rows it comes with.
  void Run(const KernelSet& kernels, ThreadPool& threads, const RoutedRows& rows,
           std::byte* scratch) const;

 private:
  enum Part { kGate, kUp, kDown };
  struct Work;

  ExpertBank(const ExpertFunction& function, std::vector<Weights> matrices, const Biases& biases)
      : function_(function), matrices_(std::move(matrices)), biases_(biases) {}

  int parts() const { return function_.gated ? 3 : 2; }
  int experts() const { return static_cast<int>(matrices_.size()) / parts(); }
  int inner() const { return matrices_[0].rows; }
  const Weights& Matrix(int expert, Part part) const {
    return matrices_[expert * parts() + std::min<int>(part, parts() - 1)];
  }

  size_t RowBytes() const;
  void Multiply(const Work& work, Part part, FunctionRef<const float*(int64_t)> input,
                const StridedRows& out) const;
  void Activate(const KernelSet& kernels, float* gate, float* up) const;

  ExpertFunction function_;
  std::vector<Weights> matrices_;
  Biases biases_;
};

}  // namespace hearth
