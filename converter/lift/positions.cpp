#include "converter/lift/positions.h"

#include <algorithm>
#include <set>

#include "engine/ops/onnx/tensor_math.h"
#include "engine/ops/operators.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// Positions in one probe. A mask's rows are as long as the context, so it gets only a few.
constexpr int64_t kTableRows = 2048;
constexpr int64_t kMaskRows = 3;
// Without a past, a probe has every position, and a mask has the square of that.
constexpr int kLongestWithoutPast = 4096;

ProbeStep StepEndingAt(const Prober& prober, int64_t end, int64_t rows) {
  const int64_t tokens = prober.inputs().has_past() ? std::min(rows, end) : end;
  return {end - tokens, tokens};
}

// Layers mostly read the same table, each through a view of its own.
class Tables {
 public:
  Tables(Prober& prober, const Questions& questions) : prober_(prober), questions_(questions) {
    for (const auto& table : questions.tables) wanted_.push_back(table.source);
    for (const auto& [id, tensor] : questions.assumed) wanted_.push_back(id);
    wanted_.insert(wanted_.end(), questions.positions.begin(), questions.positions.end());
  }

  int64_t length() const { return length_; }

  // Adds the rows up to `end`, if a step that ends there agrees with those that are known.
  bool Extend(int64_t end) {
    const ProbeStep step = StepEndingAt(prober_, end, end - length_ + 1);
    const Lifted<Probe> probe = prober_.Run(step, wanted_, {});
    if (!probe) return false;
    for (const auto& [id, tensor] : questions_.assumed) {
      const Tensor& now = (*probe)[id];
      if (now.shape() != tensor.shape() ||
          (now.data() != tensor.data() && Compare(now, tensor).mismatches > 0))
        return false;
    }
    for (const ValueId id : questions_.positions) {
      if (!HoldsPositions((*probe)[id], step)) return false;
    }
    std::vector<Tensor> parts;
    for (const auto& table : questions_.tables) {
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
      const ValueId id = questions_.tables[index].constant;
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

  // Tables stay one for as long as their rows are equal.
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
  const Questions& questions_;
  const NodeInfo no_node_;
  std::vector<ValueId> wanted_;
  std::vector<Rows> rows_;
  int64_t length_ = 0;
};

// How many keys each query of a step sees, which must be its own and those just before it.
Result<std::vector<int64_t>> CountVisible(const Visibility& visibility, const Probe& probe,
                                          ProbeStep step) {
  const int64_t keys =
      visibility.keys == kNone ? step.total() : probe[visibility.keys].dim(visibility.keys_axis);
  const int64_t first = step.total() - keys;
  std::vector<bool> hidden(step.tokens * keys);
  for (const Mask& mask : visibility.masks) {
    const Tensor& x = probe[mask.value];
    const Shape shape = Join(Shape(std::max(2 - x.rank(), 0), 1), x.shape());
    const Shape plane = Dimensions(shape, std::ssize(shape) - 2);
    HEARTH_REQUIRE(x.size() > 0 && Broadcast(plane, {step.tokens, keys}).value_or(Shape()) ==
                                       Shape({step.tokens, keys}),
                   "its mask {} does not fit its scores", Describe(x.shape()));
    const Strides strides = BroadcastStrides(plane, plane);
    const int64_t size = Extent(plane, 0);
    for (int64_t at = 0; at < x.size(); ++at) {
      const double number = x.Number(at);
      HEARTH_REQUIRE(number == x.Number(at % size), "its mask differs between heads");
      HEARTH_REQUIRE(mask.kind != Mask::kAdded || number == 0 || number <= kHiddenScore,
                     "it adds a bias to its scores");
    }
    for (int64_t at = 0; at < std::ssize(hidden); ++at) {
      if ((x.Number(at / keys * strides[0] + at % keys * strides[1]) != 0) !=
          (mask.kind == Mask::kTrueShows))
        hidden[at] = true;
    }
  }
  std::vector<int64_t> counts(step.tokens);
  for (int64_t query = 0; query < step.tokens; ++query) {
    for (int64_t key = keys; key-- > 0;) {
      const int64_t behind = step.past + query - (first + key);
      if (hidden[query * keys + key] || (visibility.causal && behind < 0) ||
          (visibility.window > 0 && behind >= visibility.window)) {
        continue;
      }
      HEARTH_REQUIRE(behind >= 0, "it is not causal");
      HEARTH_REQUIRE(behind == counts[query]++,
                     "the keys that it sees are not a window that ends at the query");
    }
  }
  return counts;
}

Lifted<void> FindWindows(Prober& prober, const Questions& questions, int64_t context,
                         Graph& lifted) {
  std::vector<ValueId> masks, shapes;
  for (const auto& question : questions.windows) {
    for (const Mask& mask : question.visibility.masks) masks.push_back(mask.value);
    shapes.push_back(question.visibility.keys);
  }
  std::map<ValueId, int64_t> windows;
  // The end shows the window, and the others that it slides instead of jumping.
  for (const int64_t end :
       {context, context * 5 / 7 + 1, context / 3 + 1, std::min(context, kMaskRows)}) {
    const ProbeStep step = StepEndingAt(prober, std::min(end, context), kMaskRows);
    const Lifted<Probe> probe = prober.Run(step, masks, shapes);
    if (!probe) return tl::unexpected(probe.error());
    std::map<std::vector<int64_t>, std::vector<int64_t>> counted;
    for (const auto& [reader, visibility, attended] : questions.windows) {
      std::vector<int64_t> key = {
          visibility.causal ? 1 : 0, visibility.window,
          visibility.keys == kNone ? 0 : (*probe)[visibility.keys].dim(visibility.keys_axis)};
      for (const Mask& mask : visibility.masks) {
        const Tensor& x = (*probe)[mask.value];
        key.insert(key.end(), {mask.kind, reinterpret_cast<intptr_t>(x.data()), x.size()});
      }
      if (!counted.contains(key)) {
        const auto counts = CountVisible(visibility, *probe, step);
        if (!counts) return Obstacle(*reader, counts.error().message);
        counted[key] = *counts;
      }
      const std::vector<int64_t>& counts = counted[key];
      const int64_t window = windows.try_emplace(attended, counts.back()).first->second;
      for (int64_t query = 0; query < step.tokens; ++query) {
        if (window > 0 && counts[query] == std::min(window, step.past + query + 1)) continue;
        return Obstacle(*reader, "the keys that it sees are not a window that slides");
      }
    }
  }
  for (Node& node : lifted.nodes) {
    if (node.op != op::kPagedAttention) continue;
    const int64_t window = windows.at(node.outputs[0]);
    node.attributes["window"] = IntAttribute(window < context ? window : 0);
  }
  return {};
}

}  // namespace

Lifted<int> AnswerQuestions(Prober& prober, const Questions& questions, int wanted, Graph& lifted) {
  if (!prober.inputs().has_past()) wanted = std::min(wanted, kLongestWithoutPast);
  Tables tables(prober, questions);
  // Steps double until one fails, and then halve to find where.
  bool growing = true;
  for (int64_t rows = 2; rows > 0 && tables.length() < wanted;) {
    if (!tables.Extend(std::min<int64_t>(tables.length() + rows, wanted))) growing = false;
    rows = growing ? std::min(2 * rows, kTableRows) : rows / 2;
  }
  if (tables.length() < std::min(wanted, 8)) {
    return Obstacle(
        questions.tables.empty() ? *questions.windows[0].reader : *questions.tables[0].reader,
        "what it makes of a position depends on the length of the step");
  }
  tables.Give(lifted);
  return FindWindows(prober, questions, tables.length(), lifted).map([&] {
    return static_cast<int>(tables.length());
  });
}

}  // namespace hearth
