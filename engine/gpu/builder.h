// What a lowering writes a Program with: memory, tables, and the stages that make dispatches.
//
// A lowering runs twice. The first run has no device and only measures the memory, so that the
// second gets real addresses. A failure is kept in status(), and later calls go on harmlessly.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/gpu/model_context.h"
#include "engine/gpu/step_tables.h"

namespace hearth::gpu {

// Each is a buffer. Those up to kMembers are scratch memory, which the next operator takes again.
enum Region { kPartials, kRounded, kMembers, kValues, kTables, kUpload, kDownload, kRegions };

// The rows that a dispatch works on.
struct RowRange {
  bool sampled = false;
  uint32_t per_row = 1;  // See RowsTask.

  bool operator==(const RowRange&) const = default;
};

inline constexpr RowRange kAll{}, kSampled{.sampled = true};

// Adds some dispatches for a step of this shape.
using Stage = std::function<void(const StepShape& shape, std::vector<Dispatch>& dispatches)>;

class Builder {
 public:
  // A run that only measures has no `context`. `most_rows` are of all rows, and of sampled ones.
  Builder(const DeviceInfo& info, const Package* package, std::array<uint32_t, 2> most_rows,
          ModelContext* context = nullptr, const std::array<Address, kRegions>& bases = {});

  const DeviceInfo& info() const { return info_; }
  uint32_t MostRows(const RowRange& range) const {
    return most_rows_[range.sampled ? 1 : 0] * range.per_row;
  }

  const Status& status() const { return status_; }
  // For what the shaders cannot compute.
  void Refuse(std::string_view why);
  // Puts the part that the last failure was about before its message.
  void NameRefused(std::string_view part) { status_ = InContext(part, status_.error()); }

  // ---- Memory

  // Where the device has some of the package's weights. Empty ones have no address.
  Address Constant(Bytes bytes, const TensorCheck* check = nullptr);
  Address Constant(std::span<const float> floats) { return Constant(std::as_bytes(floats)); }

  Address Take(Region region, size_t bytes);
  DeviceRows TakeRows(Region region, const RowRange& range, uint32_t width);
  void Reuse(Region region) { used_[region] = 0; }

  template <class Item>
  Address Table(const std::vector<Item>& items) {
    return AppendTable(std::as_bytes(std::span(items)));
  }
  template <class Item>
  Address Entry(const Item& item) {
    return AppendTable(std::as_bytes(std::span(&item, 1)));
  }

  // ---- Work

  // Operators on the same rows join one dispatch, until another kind of work follows.
  template <class Op>
  void AddRowOp(const RowRange& range, uint32_t kind, const Op& op) {
    RowOp row_op{Entry(op), kind};
    if constexpr (requires { op.result; }) {
      QueueRowOp(range, row_op, op.result);
    } else {
      QueueRowOp(range, row_op, {});
    }
  }
  // Ends that dispatch, which then runs only in steps that have `condition`, if one is given.
  void FlushRowOps(bool StepShape::*condition = nullptr);
  // If the open dispatch only computes `rows`, in a way that the rounding of a product can take
  // over, removes it and returns its RowOp. Otherwise returns 0.
  Address TakeProducer(const DeviceRows& rows);

  // Later work is of this pass. A step runs only one pass.
  void SetPass(uint32_t pass);
  void AddStage(const RowRange& range, Stage stage);

  // ---- The result

  Address step() const { return step_; }
  size_t bytes(Region region) const { return peaks_[region]; }
  uint64_t constant_bytes() const { return constant_bytes_; }
  Bytes tables() const { return tables_; }
  std::vector<Stage> TakeStages();

 private:
  Address AppendTable(Bytes bytes);
  void QueueRowOp(const RowRange& range, const RowOp& op, const DeviceRows& result);
  void PushStage(const RowRange& range, Stage stage);

  const DeviceInfo& info_;
  const Package* package_;
  ModelContext* context_;
  const std::array<uint32_t, 2> most_rows_;
  const std::array<Address, kRegions> bases_;
  std::array<size_t, kRegions> used_{}, peaks_{};
  uint64_t constant_bytes_ = 0;
  std::vector<std::byte> tables_;
  Address step_;
  Status status_;

  uint32_t pass_ = 0;
  std::vector<Stage> stages_;
  std::vector<RowOp> row_ops_;  // Of the open dispatch, as are the next three.
  RowRange row_range_;
  DeviceRows last_result_{};
  uint64_t row_columns_ = 0;
};

}  // namespace hearth::gpu
