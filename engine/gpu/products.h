// Products with weights in panels: a dispatch that rounds the input, and one that multiplies.
#pragma once

#include "engine/gpu/builder.h"
#include "engine/kernels/weights.h"
#include "engine/matmul/expert_bank.h"

namespace hearth::gpu {

struct ProductOperand {
  const Weights* weights;
  DeviceRows result;
  std::span<const float> bias;
  // If set, adapters may update the result, which is this value of the graph.
  std::optional<int> value;
};

// `refines` is whether residuals count. Without, they are ignored, as on the generic path.
void AddProduct(Builder& builder, const RowRange& range, const DeviceRows& source,
                std::span<const ProductOperand> operands, bool refines);

struct RoutedOperands {
  DeviceRows source, shares, choices, result;
};

void AddExperts(Builder& builder, const RowRange& range, const ExpertBank& bank,
                const RoutedOperands& operands);

// Also places the matrix on the device.
Matrix DescribeMatrix(Builder& builder, const Weights& weights, std::span<const float> bias = {});

}  // namespace hearth::gpu
