#include "converter/accuracy/kv_range.h"

#include <algorithm>
#include <cmath>

#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

constexpr float kMargin = 8;
constexpr float kLeastNormalHalf = 0x1p-14f;

}  // namespace

KvRange::KvRange(const GraphInfo& decoder) {
  for (const NodeInfo& node : decoder.nodes) {
    if (node.op == op::kPagedAttention) cached_.insert({node.inputs[1], node.inputs[2]});
  }
}

ValueObserver KvRange::Observer() {
  return [this](const NodeInfo& node, const std::string& /*name*/, const Tensor& rows) {
    output_ = &node == node_ ? output_ + 1 : 0;
    node_ = &node;
    if (!cached_.contains(node.Output(output_))) return Status();
    float largest = 0;
    for (const float x : std::span(rows.data<float>(), rows.size())) {
      largest = std::max(largest, std::abs(x));
    }
    fits_ &=
        largest == 0 || (largest > kLeastNormalHalf * kMargin && largest < kLargestHalf / kMargin);
    return Status();
  };
}

}  // namespace hearth
