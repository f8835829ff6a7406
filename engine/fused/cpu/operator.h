// An operator of the fused path: it maps rows, one for each token of a step, to rows.
//
// An operator is lowered from a checked operation, so running it cannot fail.
// What it keeps between steps is in the sequences. It allocates nothing in a step.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/base/memory.h"
#include "engine/base/thread_pool.h"
#include "engine/base/token.h"
#include "engine/fused/plan/operation.h"
#include "engine/kernels/kernel_set.h"
#include "engine/matmul/product.h"
#include "engine/state/kv_sequence.h"

namespace hearth {

class Adapter;

// The consecutive rows of a step that extend one sequence.
struct SequenceRows {
  const KvSequence* sequence;
  const KvSequence* cross_kv;  // What cross-attention reads.
  int first_row;
  int count;
  // The last `drafts` rows must leave the state unchanged. An operator with a state copies its
  // inputs for them to its place in `draft_inputs`, for Replay.
  int drafts = 0;
  float* draft_inputs = nullptr;
  size_t draft_stride = 0;
  const Adapter* adapter = nullptr;
  std::span<const float* const> given_rows;  // For this and the next, see StepEntry.
  std::span<float* const> cross_queries;

  int sure_rows() const { return count - drafts; }
};

// A decoder's fixed configuration, which sizes the operators' scratch memory.
struct StepSetup {
  const KernelSet* kernels;
  ThreadPool* threads;
  KvType kv_type;
  int context_length;
  std::array<int, kRowSets> most_rows;
  int cross_length = 0;  // The most positions that cross-attention reads.
  const ProductWatcher* watcher = nullptr;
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

  // `row` is an index among all rows.
  const SequenceRows& SequenceOf(int row) const {
    return std::ranges::upper_bound(sequences, row, {}, &SequenceRows::first_row)[-1];
  }

  // `offset` is from GraphContext::TakeDraftInput.
  void KeepDraftInputs(const SequenceRows& rows, const Rows& input, size_t offset) const {
    for (int draft = 0; draft < rows.drafts; ++draft) {
      std::copy_n(Row(input, rows.first_row + rows.sure_rows() + draft), input.width,
                  rows.draft_inputs + draft * rows.draft_stride + offset);
    }
  }

  size_t TableRow(const Rows& rows, int row, const plan::PositionTable& table) const {
    if (rows.set == RowSet::kSampled) row = sampled_rows[row];
    const int position = positions[row];
    if (position >= table.short_rows) return position;
    const bool is_long = !sequences.empty() && SequenceOf(row).sequence->has_long_prompt();
    return is_long ? position : table.rows - table.short_rows + position;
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
  // Brings the sequence's state past the first `count` of the last step's drafts.
  virtual void Replay(const StepSetup& /*setup*/, const SequenceRows& /*rows*/,
                      int /*count*/) const {}
};

}  // namespace hearth
