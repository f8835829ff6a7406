// Watches a fused decoder's keys and values, to see whether float16 holds them.
#pragma once

#include <set>

#include "engine/package/description.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

class KvRange {
 public:
  explicit KvRange(const GraphInfo& decoder);

  // For the decoder's runs. It must not outlast this.
  ValueObserver Observer();

  // With a margin, since other texts reach further than a sample.
  bool FitsHalves() const { return fits_; }

 private:
  std::set<int> cached_;  // The values that attentions store.
  const NodeInfo* node_ = nullptr;
  size_t output_ = 0;  // Of `node_`, which an observer is shown in order.
  bool fits_ = true;
};

}  // namespace hearth
