// A LoRA adapter: low-rank updates to some of a fused decoder's products. Each sequence of a step
// may have its own, so the base's weights are still read once for all of them.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/kernels/weights.h"

namespace hearth {

class Package;

inline constexpr int kMaxAdapterRank = 512;

class Adapter {
 public:
  struct Update {
    int first_output;
    Weights down, up;
  };

  // Checks that the updates of `package` fit `base`, which is a fused decoder's package. Both must
  // outlive the result.
  static Result<Adapter> Build(const Package& package, const Package& base);

  const Package& package() const { return *package_; }
  // `value` is a product, among the values of the base's graph.
  std::span<const Update> UpdatesOf(int value) const;

 private:
  const Package* package_ = nullptr;
  std::map<int, std::vector<Update>> updates_;
};

}  // namespace hearth
