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
      const Result<Tensor> rows = RowsOf((*probe)[table.source], table.token_axis, step.tokens);
      if (!rows || !Agrees(parts.size(), *rows, step.past)) return false;
      parts.push_back(*rows);
    }
    Append(parts, step.past);
    length_ = end;
    return true;
  }

  void Give(Graph& lifted) {
    std::map<const std::vector<float>*, ValueId> stored;
    std::map<ValueId, ValueId> shared;
    for (size_t index = 0; index < rows_.size(); ++index) {
      const ValueId id = checks_.tables[index].constant;
      shared[id] = stored.try_emplace(rows_[index].get(), id).first->second;
      lifted.values[id].constant =
          std::make_shared<const Constant>(Constant{lifted.values[id].name,
                                                    ElementType::kFloat32,
                                                    {length_, std::ssize(*rows_[index]) / length_},
                                                    std::as_bytes(std::span(*rows_[index])),
                                                    rows_[index]});
    }
    for (Node& node : lifted.nodes) {
      for (ValueId& id : node.inputs) id = shared.contains(id) ? shared[id] : id;
    }
  }

 private:
  using Rows = std::shared_ptr<std::vector<float>>;

  Result<Tensor> RowsOf(const Tensor& x, int axis, int64_t tokens) const {
    const OpCall call(no_node_, prober_.context(), {}, false);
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
  // The step size doubles until a step fails, and then halves to find the position of the failure.
  bool growing = true;
  for (int64_t rows = 2; rows > 0 && tables.length() < wanted;) {
    if (!tables.Extend(std::min<int64_t>(tables.length() + rows, wanted))) growing = false;
    rows = growing ? std::min(2 * rows, kTableRows) : rows / 2;
  }
  if (tables.length() < std::min(wanted, 8)) {
    return Obstacle(checks.tables.empty() ? *checks.windows[0].reader : *checks.tables[0].reader,
                    "what it makes of a position depends on the length of the step");
  }
  tables.Give(lifted);
  return FindSlidingWindows(prober, checks.windows, static_cast<int>(tables.length()), lifted);
}

}  // namespace hearth
