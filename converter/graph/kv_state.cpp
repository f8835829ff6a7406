#include "converter/graph/kv_state.h"

#include <algorithm>
#include <set>

#include "engine/generic/ops/op_tables.h"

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

// The inputs that a node passes on as they are, or only casts.
std::span<const ValueId> PassedOn(const Node* node) {
  if (node == nullptr || node->inputs.empty()) return {};
  if (IsBranching(node->op)) return std::span(node->inputs).subspan(1);
  return std::span(node->inputs).first(node->op == "Cast" || node->op == "Identity" ? 1 : 0);
}

}  // namespace

std::vector<KvState> FindKvState(const Graph& graph) {
  const std::vector<const Node*> producers = Producers(graph);
  std::set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (outputs.contains(node->Output(0)))
      outputs.insert(PassedOn(&*node).begin(), PassedOn(&*node).end());
  }
  outputs.erase(kNone);
  std::vector<KvState> found;
  for (const Node& node : graph.nodes) {
    for (const Extender& extender : kExtenders) {
      for (size_t part = 0; node.op == extender.op && part < extender.count; ++part) {
        ValueId past = node.Input(extender.past + part);
        while (past != kNone && !PassedOn(producers[past]).empty())
          past = PassedOn(producers[past])[0];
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

Result<size_t> FindLogits(const Graph& graph) {
  const auto named = std::ranges::find(graph.output_names, "logits");
  if (named != graph.output_names.end()) return named - graph.output_names.begin();
  std::set<ValueId> state;
  for (const KvState& each : FindKvState(graph)) state.insert(each.present);
  const auto other =
      std::ranges::find_if(graph.outputs, [&](ValueId id) { return !state.contains(id); });
  HEARTH_REQUIRE(other != graph.outputs.end(), "the graph has no logits");
  return other - graph.outputs.begin();
}

bool ChoosesCachedBranch(const Value& input) {
  return input.type == ElementType::kBool && input.shape && ElementCount(*input.shape) == 1 &&
         input.name.find("cache") != std::string::npos;
}

}  // namespace hearth
