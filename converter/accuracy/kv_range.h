// Watches a fused decoder's keys and values, to see whether they fit float16's range.
#pragma once

#include <set>

#include "engine/package/description.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

class KvRange {
 public:
  explicit KvRange(const GraphInfo& decoder);

  // The observer to pass to the decoder's runs. It must not outlive this object.
  ValueObserver Observer();

  // Includes a margin, since other texts give more extreme values than the sample does.
  bool FitsFloat16() const { return fits_; }

 private:
  std::set<int> cached_;  // The values that attention nodes store in the KV cache.
  const NodeInfo* node_ = nullptr;
  // The index of the output of `node_` being observed. Outputs are observed in order.
  size_t output_ = 0;
  bool fits_ = true;
};

}  // namespace hearth
