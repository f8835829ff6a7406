// Generates the elements of a graph's input, the same on every machine.
#pragma once

#include "engine/tensor/tensor_memory.h"

namespace hearth {

struct SampleRule {
  enum class Fill : uint8_t {
    kOnes,
    kZeros,
    kPositions,  // Along the last axis.
    kIds,        // Below `ids`.
    kFractions,  // Between 0 and 1, so also valid for logarithms and roots.
  };

  Shape shape;
  Fill fill = Fill::kOnes;
  uint32_t ids = 0;
};

Result<Tensor> MakeSample(ElementType type, const SampleRule& rule, uint32_t seed,
                          const TensorMemory& memory);

}  // namespace hearth
