// An operator of the fused path: it maps rows, one for each token of a step, to rows.
//
// An operator is built once for a model, after its operands are checked, so running it cannot fail.
// It keeps no state, and allocates nothing in a step.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/base/memory.h"
#include "engine/base/thread_pool.h"
#include "engine/base/token.h"
#include "engine/fused/plan/rows.h"
#include "engine/kernels/kernel_set.h"
#include "engine/state/kv_sequence.h"

namespace hearth {

// The consecutive rows of a step that extend one sequence.
struct SequenceRows {
  const KvSequence* sequence;
  const KvSequence* cross_kv;  // What cross-attention reads.
  int first_row;
  int count;
};

// A decoder's fixed configuration, which sizes the operators' scratch memory.
struct StepSetup {
  const KernelSet* kernels;
  ThreadPool* threads;
  KvType kv_type;
  int context_length;
  std::array<int, kRowSets> most_rows;
  int cross_length = 0;  // The most positions that cross-attention reads.
};

struct Step : StepSetup {
  std::span<const TokenId> tokens;    // For each row.
  std::span<const int> positions;     // For each row.
  std::span<const int> sampled_rows;  // For each sampled row, its index among all rows.
  std::span<const SequenceRows> sequences;
  std::array<float*, kRowSets> arenas;
  std::byte* scratch;

  int Count(const Rows& rows) const {
    return static_cast<int>(rows.set == RowSet::kAll ? tokens.size() : sampled_rows.size());
  }

  float* Row(const Rows& rows, int row) const {
    return arenas[static_cast<int>(rows.set)] + rows.offset * Count(rows) + row * rows.stride();
  }

  size_t Position(const Rows& rows, int row) const {
    return positions[rows.set == RowSet::kAll ? row : sampled_rows[row]];
  }

  // Calls `body(row)` for each row, on several threads if there is enough work to pay for them.
  template <class Body>
  void ForEachRow(const Rows& rows, const Body& body) const {
    constexpr int kTaskFloats = 16384;
    const int count = Count(rows);
    const int task_rows = CeilDiv(kTaskFloats, rows.width);
    threads->For(CeilDiv(count, task_rows), [&](int task, int /*thread*/) {
      const int end = std::min(count, (task + 1) * task_rows);
      for (int row = task * task_rows; row < end; ++row) body(row);
    });
  }
};

class Operator {
 public:
  virtual ~Operator() = default;

  virtual size_t ScratchBytes(const StepSetup& /*setup*/) const { return 0; }
  virtual void Run(const Step& step) const = 0;
};

}  // namespace hearth
