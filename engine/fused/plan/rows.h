// Where a value of a fused graph lives during a step: a row of floats for each token.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/memory.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// A value exists for all rows, or only for those whose logits are sampled. The other rows are
// dropped after the last attention.
enum class RowSet : uint8_t { kAll, kSampled };
inline constexpr int kRowSets = 2;

// Where a float value lives during a step.
struct Rows {
  RowSet set = RowSet::kAll;
  int width = 0;
  // In floats per row: it is multiplied by the step's row count, so a small step stays compact.
  size_t offset = 0;

  // Rounded up to whole panels, so that products need no tail loop and rows start on cache lines.
  size_t stride() const { return RoundUp(width, kPanelRows); }
  bool SameShape(const Rows& other) const { return set == other.set && width == other.width; }
};

}  // namespace hearth
