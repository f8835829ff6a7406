#include "engine/tensor/sample.h"

#include <algorithm>
#include <random>

namespace hearth {

Result<Tensor> MakeSample(ElementType type, const SampleRule& rule, uint32_t seed,
                          const TensorMemory& memory) {
  HEARTH_ASSIGN(Tensor tensor, memory.Allocate(type, rule.shape));
  std::mt19937 random(seed);
  const auto element = [&](int64_t at) -> double {
    switch (rule.fill) {
      case SampleRule::Fill::kOnes: return 1;
      case SampleRule::Fill::kZeros: return 0;
      case SampleRule::Fill::kPositions:
        return static_cast<double>(at % (rule.shape.empty() ? 1 : rule.shape.back()));
      case SampleRule::Fill::kIds: return static_cast<double>(random() % std::max(rule.ids, 1u));
      case SampleRule::Fill::kFractions: break;
    }
    // In 256ths, which every float type holds exactly.
    return static_cast<double>(random() % 255 + 1) / 256;
  };
  VisitHeld(type, [&]<class T>(T) {
    for (int64_t at = 0; at < tensor.size(); ++at)
      tensor.data<T>()[at] = ConvertElement<T>(element(at));
  });
  return tensor;
}

}  // namespace hearth
