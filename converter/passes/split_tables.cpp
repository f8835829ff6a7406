#include <algorithm>
#include <map>
#include <set>

#include "converter/passes/passes.h"
#include "engine/base/memory.h"
#include "engine/kernels/panel_layout.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// A token costs the reading of its whole part, and a part costs some metadata. This is about 300 KB
// at 4 bits.
constexpr int kPartElements = 1 << 19;
constexpr int kFewestParts = 8;

}  // namespace

Status SplitTables(Graph& graph) {
  std::set<ValueId> multiplied;
  for (const Node& node : graph.nodes) {
    if (node.op != op::kEmbed) multiplied.insert(node.inputs.begin(), node.inputs.end());
  }
  std::map<ValueId, std::vector<ValueId>> parts_of;
  for (Node& node : graph.nodes) {
    if (node.op != op::kEmbed || multiplied.contains(node.inputs[1])) continue;
    const Value table = graph.values[node.inputs[1]];
    const int rows = table.matrix->rows();
    const int part_rows = RoundUp(CeilDiv(kPartElements, table.matrix->columns()), 2 * kPanelRows);
    if (rows / part_rows < kFewestParts) continue;
    std::vector<ValueId>& parts = parts_of[node.inputs[1]];
    for (int first = static_cast<int>(parts.size()) * part_rows; first < rows; first += part_rows) {
      Value part = table;
      part.matrix = std::make_shared<const Matrix>(
          table.matrix->SomeRows(first, std::min(part_rows, rows - first)));
      parts.push_back(graph.Add(std::move(part)));
    }
    node.inputs.resize(1);
    node.inputs.insert(node.inputs.end(), parts.begin(), parts.end());
  }
  return Verify(graph);
}

}  // namespace hearth
