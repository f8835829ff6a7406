// Assigns each value of a fused graph an offset in a step's memory. Values share memory unless they
// are live at the same time.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "engine/base/result.h"
#include "engine/fused/plan/rows.h"
#include "engine/package/description.h"

namespace hearth {

struct MemoryPlan {
  std::vector<std::optional<Rows>> rows;        // For each value that a node produces.
  std::array<size_t, kRowSets> floats_per_row;  // The size of each set's arena.
};

// Refuses a graph that reads a value before it is produced, or produces a value twice.
Result<MemoryPlan> PlanMemory(const GraphInfo& graph);

}  // namespace hearth
