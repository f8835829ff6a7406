// Made-up elements for an input of a graph, the same on every machine.
#pragma once

#include "engine/tensor/tensor_memory.h"

namespace hearth {

struct SampleRule {
  enum class Fill : uint8_t {
    kOnes,
    kZeros,
    kPositions,  // Along the last axis.
    kIds,        // Below `ids`.
    kFractions,  // Between 0 and 1, which logarithms and roots take too.
  };

  Shape shape;
  Fill fill = Fill::kOnes;
  uint32_t ids = 0;
};

Result<Tensor> MakeSample(ElementType type, const SampleRule& rule, uint32_t seed,
                          const TensorMemory& memory);

}  // namespace hearth
