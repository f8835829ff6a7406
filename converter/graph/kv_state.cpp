#include "converter/graph/kv_state.h"

#include <set>

namespace hearth {
namespace {

struct Extender {
  std::string_view op;
  size_t past;
  size_t present;
  size_t count;
};

constexpr Extender kExtenders[] = {
    {"Attention", 4, 1, 2},
    {"Concat", 0, 0, 1},
    {"com.microsoft.GroupQueryAttention", 3, 1, 2},
    {"com.microsoft.MultiHeadAttention", 6, 1, 2},
};

}  // namespace

std::vector<KvState> FindKvState(const Graph& graph) {
  const std::set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  std::vector<KvState> found;
  for (const Node& node : graph.nodes) {
    for (const Extender& extender : kExtenders) {
      for (size_t part = 0; node.op == extender.op && part < extender.count; ++part) {
        const ValueId past = node.Input(extender.past + part);
        const ValueId present = node.Output(extender.present + part);
        if (past == kNone || !graph.values[past].is_input || !outputs.contains(present)) continue;
        const auto& shape = graph.values[past].shape;
        const bool grows = shape && shape->size() == 4 && (*shape)[2] == kOpenDimension &&
                           (node.Int("axis", 2) == 2 || node.Int("axis", 2) == -2);
        if (grows || node.op != "Concat") found.push_back({&node, past, present});
      }
    }
  }
  return found;
}

}  // namespace hearth
