// The feed-forward networks of a mixture of experts, for both paths. An expert's matrices are read
// and verified only when it is chosen, so unchosen experts need never be in memory.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/weights.h"
#include "engine/matmul/product.h"

namespace hearth {

// The inputs of hearth.Experts. From kMatrices on, each expert has its gate, up and down matrices.
namespace expert_input {
inline constexpr int kX = 0, kShares = 1, kChoices = 2, kBiases = 3, kMatrices = 6;
}  // namespace expert_input

// With g = min(gate, limit), computes activation(alpha * g) / alpha * (clamp(up, limit) + beta).
struct ExpertFunction {
  Activation activation = Activation::kSilu;
  bool gated = true;  // If false, there is no up matrix, and no multiplication by its result.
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
  int chosen;  // Shares and choices per row. A choice that is not an expert's index adds nothing.
  StridedRows x, shares, choices, out;
};

class ExpertBank {
 public:
  enum Part { kGate, kUp, kDown };
  // The biases of the gate, up and down matrices. Each is empty, or has a row for each expert.
  using Biases = std::array<std::span<const float>, 3>;

  static Result<ExpertBank> Create(const ExpertFunction& function, std::vector<Weights> matrices,
                                   const Biases& biases);

  const ExpertFunction& function() const { return function_; }
  int experts() const { return static_cast<int>(matrices_.size()) / parts(); }
  int width() const { return matrices_[0].columns; }
  int inner() const { return matrices_[0].rows; }
  const Weights& Matrix(int expert, Part part) const {
    return matrices_[expert * parts() + std::min<int>(part, parts() - 1)];
  }
  // Empty if there is none.
  std::span<const float> Bias(int expert, Part part) const {
    const size_t size = biases_[part].empty() ? 0 : Matrix(expert, part).rows;
    // The converter's plans have sizes but no data, and a null pointer takes no offset.
    return biases_[part].subspan(biases_[part].data() == nullptr ? 0 : expert * size, size);
  }

  size_t ScratchBytes(const KernelSet& kernels, int rows) const;

  // A row's experts are summed in index order, so its result does not depend on the other rows.
  void Run(const ProductContext& context, const RoutedRows& rows) const;

 private:
  ExpertBank(const ExpertFunction& function, std::vector<Weights> matrices, const Biases& biases)
      : function_(function), matrices_(std::move(matrices)), biases_(biases) {}

  int parts() const { return function_.gated ? 3 : 2; }
  size_t RowBytes() const;
  ProductPart PartOf(int expert, Part part, const StridedRows& out) const;
  void Activate(const KernelSet& kernels, float* gate, float* up) const;

  ExpertFunction function_;
  std::vector<Weights> matrices_;
  Biases biases_;
};

}  // namespace hearth
