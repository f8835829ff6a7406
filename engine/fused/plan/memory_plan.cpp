#include "engine/fused/plan/memory_plan.h"

#include <algorithm>
#include <map>

namespace hearth {
namespace {

// First fit. Decoders have only a handful of values alive at a time.
class Arena {
 public:
  size_t Take(size_t size) {
    size_t offset = 0;
    for (const auto& [start, length] : taken_) {
      if (start - offset >= size) break;
      offset = start + length;
    }
    taken_[offset] = size;
    peak_ = std::max(peak_, offset + size);
    return offset;
  }
  void Give(size_t offset) { taken_.erase(offset); }
  size_t peak() const { return peak_; }

 private:
  std::map<size_t, size_t> taken_;
  size_t peak_ = 0;
};

std::optional<Rows> RowsOf(const ValueInfo& value) {
  const Shape shape = value.shape.value_or(Shape());
  if (value.tensor != kNone || value.type != ElementType::kFloat32 || shape.size() != 2 ||
      (shape[0] != kAllRows && shape[0] != kSampledRows) || shape[1] < 1 ||
      shape[1] > kMaxDimension) {
    return std::nullopt;
  }
  return Rows{shape[0] == kAllRows ? RowSet::kAll : RowSet::kSampled, static_cast<int>(shape[1])};
}

// For each value, the last node that needs it. The graph's outputs outlast every node.
std::vector<size_t> LastUses(const GraphInfo& graph) {
  std::vector<size_t> last(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const auto* ids : {&graph.nodes[index].inputs, &graph.nodes[index].outputs}) {
      for (const int id : *ids) {
        if (id != kNone) last[id] = index;
      }
    }
  }
  for (const Port& port : graph.outputs) last[port.value] = graph.nodes.size();
  return last;
}

}  // namespace

Result<MemoryPlan> PlanMemory(const GraphInfo& graph) {
  const std::vector<size_t> last_use = LastUses(graph);
  MemoryPlan plan{std::vector<std::optional<Rows>>(graph.values.size())};
  std::array<Arena, kRowSets> arenas;
  const auto place = [&](int id) {
    std::optional<Rows> rows = id != kNone ? RowsOf(graph.values[id]) : std::nullopt;
    if (!rows || plan.rows[id]) return false;
    rows->offset = arenas[static_cast<int>(rows->set)].Take(rows->stride());
    plan.rows[id] = rows;
    return true;
  };
  place(ValueOf(graph.inputs, Role::kEncoderOutput));
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const NodeInfo& node = graph.nodes[index];
    for (const int id : node.inputs) {
      if (id != kNone && RowsOf(graph.values[id]) && !plan.rows[id]) {
        return Fail(ErrorCode::kBadFile, "node {} reads a value before it is made", node.name);
      }
    }
    if (!std::ranges::all_of(node.outputs, place)) {
      return Fail(ErrorCode::kBadFile, "node {} writes a value that it may not", node.name);
    }
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const int id : *ids) {
        if (id == kNone || !plan.rows[id] || last_use[id] != index) continue;
        arenas[static_cast<int>(plan.rows[id]->set)].Give(plan.rows[id]->offset);
      }
    }
  }
  for (int set = 0; set < kRowSets; ++set) plan.floats_per_row[set] = arenas[set].peak();
  return plan;
}

}  // namespace hearth
