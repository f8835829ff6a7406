#include "converter/lift/positions.h"

#include <algorithm>
#include <set>

#include "converter/lift/sliding_windows.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// Positions in one probe.
constexpr int64_t kTableRows = 2048;
// Without a past, a probe has every position, and a mask has the square of that.
constexpr int kLongestWithoutPast = 4096;

// Layers mostly read the same table, each through a view of its own.
class Tables {
 public:
  Tables(Prober& prober, const DeferredChecks& checks) : prober_(prober), checks_(checks) {
    for (const auto& table : checks.tables) wanted_.push_back(table.source);
    for (const auto& [id, tensor] : checks.assumed) wanted_.push_back(id);
    wanted_.insert(wanted_.end(), checks.positions.begin(), checks.positions.end());
    for (const auto& [id, less] : checks.lengths) wanted_.push_back(id);
  }

  int64_t length() const { return length_; }

  // Adds the rows up to `end`, if a step that ends there agrees with those that are known.
  bool Extend(int64_t end) {
    const ProbeStep step = prober_.inputs().StepEndingAt(end, end - length_ + 1);
    const Lifted<Probe> probe = prober_.Run(step, wanted_, {});
    if (!probe) return false;
    for (const auto& [id, tensor] : checks_.assumed) {
      const Tensor& now = (*probe)[id];
      if (now.shape() != tensor.shape() ||
          (now.data() != tensor.data() && Compare(now, tensor).mismatches > 0))
        return false;
    }
    for (const ValueId id : checks_.positions) {
      if (!HoldsPositions((*probe)[id], step)) return false;
    }
    for (const auto& [id, less] : checks_.lengths) {
      if (!HoldsLength((*probe)[id], step, less)) return false;
    }
    std::vector<Tensor> parts;
    for (const auto& table : checks_.tables) {
      const Result<Tensor> rows = RowsOf((*probe)[table.source], table.token_axis, step);
      if (!rows || !Agrees(parts.size(), *rows, step.past)) return false;
      parts.push_back(*rows);
    }
    Append(parts, step.past);
    length_ = end;
    return true;
  }

  // Extends the tables as far as they go, up to `wanted`. The step size doubles until a step fails,
  // and then halves to find the position of the failure.
  void Grow(int64_t wanted) {
    bool growing = true;
    for (int64_t rows = 2; rows > 0 && length_ < wanted;) {
      if (!Extend(std::min(length_ + rows, wanted))) growing = false;
      rows = growing ? std::min(2 * rows, kTableRows) : rows / 2;
    }
  }

  // The rows of `shorter`, if that is not null, follow each table's own.
  void Give(Graph& lifted, const Tables* shorter) {
    const int64_t short_rows = shorter != nullptr ? shorter->length_ : 0;
    std::map<std::pair<Rows, Rows>, ValueId> stored;
    std::map<ValueId, ValueId> shared;
    for (size_t index = 0; index < rows_.size(); ++index) {
      const ValueId id = checks_.tables[index].constant;
      const Rows more = shorter != nullptr ? shorter->rows_[index] : nullptr;
      shared[id] = stored.try_emplace({rows_[index], more}, id).first->second;
      if (shared[id] != id) continue;
      Rows all = rows_[index];
      if (more) {
        all = std::make_shared<std::vector<float>>(*all);
        all->insert(all->end(), more->begin(), more->end());
      }
      const Shape shape = {length_ + short_rows, std::ssize(*rows_[index]) / length_};
      lifted.values[id].constant =
          std::make_shared<const Constant>(Constant{lifted.values[id].name, ElementType::kFloat32,
                                                    shape, std::as_bytes(std::span(*all)), all});
    }
    for (Node& node : lifted.nodes) {
      for (ValueId& id : node.inputs) {
        if (!shared.contains(id)) continue;
        id = shared[id];
        if (short_rows > 0) node.attributes["short_rows"] = IntAttribute(short_rows);
      }
    }
  }

  // Whether `other` has as many columns in each table.
  bool HasWidthsOf(const Tables& other) const {
    return std::ranges::equal(rows_, other.rows_, [&](const Rows& own, const Rows& theirs) {
      return std::ssize(*own) / length_ == std::ssize(*theirs) / other.length_;
    });
  }

 private:
  using Rows = std::shared_ptr<std::vector<float>>;

  Result<Tensor> RowsOf(const Tensor& x, int axis, ProbeStep step) const {
    const OpCall call(no_node_, prober_.context(), {}, false);
    const int64_t tokens = step.tokens;
    if (axis == kNone) {
      HEARTH_REQUIRE(x.rank() == 2 && x.dim(0) >= step.total(), "");
      HEARTH_ASSIGN(const Tensor own, Narrow(call, x, 0, step.past, tokens));
      return RowsOf(own, 0, step);
    }
    HEARTH_REQUIRE(axis < x.rank() && x.dim(axis) == tokens && x.size() > 0, "");
    HEARTH_ASSIGN(const Tensor floats, Convert(call, x, ElementType::kFloat32));
    HEARTH_ASSIGN(const Tensor moved, SwapAxes(call,
                                               floats.WithShape({Extent(x.shape(), 0, axis), tokens,
                                                                 Extent(x.shape(), axis + 1)}),
                                               0, 1));
    return Reshape(moved, {tokens, -1});
  }

  bool Agrees(size_t index, const Tensor& rows, int64_t first) const {
    if (rows_.empty()) return true;
    const std::vector<float>& known = *rows_[index];
    return std::ssize(known) == length_ * rows.dim(1) &&
           std::equal(known.begin() + first * rows.dim(1), known.end(), rows.data<float>());
  }

  // Tables share their storage for as long as their rows are equal.
  void Append(const std::vector<Tensor>& parts, int64_t first) {
    const std::vector<Rows> before = std::exchange(rows_, std::vector<Rows>(parts.size()));
    for (size_t index = 0; index < parts.size(); ++index) {
      const Tensor& part = parts[index];
      const float* floats = part.data<float>();
      bool taken = false;
      for (size_t other = 0; other < index && !rows_[index]; ++other) {
        if (!before.empty() && before[other] != before[index]) continue;
        taken = true;
        if (parts[other].shape() == part.shape() &&
            (parts[other].data() == part.data() ||
             std::equal(floats, floats + part.size(), parts[other].data<float>()))) {
          rows_[index] = rows_[other];
        }
      }
      if (rows_[index]) continue;
      rows_[index] = before.empty() ? std::make_shared<std::vector<float>>()
                     : taken        ? std::make_shared<std::vector<float>>(*before[index])
                                    : before[index];
      rows_[index]->resize(first * part.dim(1));
      rows_[index]->insert(rows_[index]->end(), floats, floats + part.size());
    }
  }

  Prober& prober_;
  const DeferredChecks& checks_;
  const NodeInfo no_node_;
  std::vector<ValueId> wanted_;
  std::vector<Rows> rows_;
  int64_t length_ = 0;
};

}  // namespace

Lifted<int> RunDeferredChecks(Prober& prober, const DeferredChecks& checks, int wanted,
                              Graph& lifted) {
  if (!prober.inputs().has_past()) wanted = std::min(wanted, kLongestWithoutPast);
  Tables tables(prober, checks);
  tables.Grow(wanted);
  if (tables.length() < std::min(wanted, 8)) {
    return Obstacle(!checks.tables.empty()    ? *checks.tables[0].reader
                    : !checks.windows.empty() ? *checks.windows[0].reader
                                              : lifted.nodes[0],
                    "what it makes of a position depends on the length of the step");
  }
  // Past some length, all positions may have other rows, as with LongRoPE. Tables that change again
  // soon after that depend on the length itself.
  Tables longer(prober, checks);
  if (tables.length() < wanted && !checks.tables.empty() && longer.Extend(tables.length() + 1))
    longer.Grow(wanted);
  const bool switches = longer.length() > tables.length() &&
                        longer.length() >= std::min<int64_t>(wanted, 2 * tables.length()) &&
                        longer.HasWidthsOf(tables);
  Tables& longest = switches ? longer : tables;
  longest.Give(lifted, switches ? &tables : nullptr);
  return FindSlidingWindows(prober, checks, static_cast<int>(longest.length()), lifted);
}

}  // namespace hearth
