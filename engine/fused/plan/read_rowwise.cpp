// The readers of the operators that work on each row alone, and have no weights in panels.
#include <algorithm>

#include "engine/fused/plan/readers.h"

namespace hearth {
namespace {

using plan::Grouped;

struct GroupedInput {
  Rows rows;
  int groups;
  int size() const { return rows.width / groups; }
};

Result<GroupedInput> ReadGrouped(NodeReader& node, int input) {
  HEARTH_ASSIGN(const Rows rows, node.Input(input));
  HEARTH_ASSIGN(const int groups, node.OptionalInt("groups", 1, rows.width));
  if (rows.width % groups != 0) return Misshapen("its groups do not tile a row");
  return GroupedInput{rows, groups};
}

Checked FinishGrouped(NodeReader& node, Grouped::Kind kind, const GroupedInput& x,
                      const std::optional<GroupedInput>& second, int out_size) {
  if (out_size > kMaxDimension / x.groups || (second && second->rows.set != x.rows.set))
    return Misshapen("its operands differ in shape");
  HEARTH_ASSIGN(const Rows out, node.Output(0, x.rows, x.groups * out_size));
  return Grouped{kind, x.rows, out, second ? std::optional(second->rows) : std::nullopt, x.groups};
}

}  // namespace

Checked ReadBinary(NodeReader& node, plan::Binary::Kind kind) {
  HEARTH_ASSIGN(const Rows left, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, left, left.width));
  if (node.IsConstant(1)) {
    HEARTH_ASSIGN(const auto constant, node.Floats(1));
    if (out.width % constant.size() != 0) return Misshapen("its constant does not tile a row");
    return plan::Binary{kind, left, out, std::nullopt, constant};
  }
  HEARTH_ASSIGN(const Rows right, node.Input(1));
  HEARTH_ASSIGN(const int spread, node.OptionalInt("spread", 1, left.width / right.width));
  if (right.set != left.set || left.width % (right.width * spread) != 0)
    return Misshapen("its inputs differ in shape");
  return plan::Binary{kind, left, out, right, {}, spread};
}

Checked ReadActivation(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const Activation function, node.Text("function").and_then(ParseActivation));
  std::optional<Rows> factor;
  if (node.HasInput(1)) {
    HEARTH_ASSIGN(factor, node.Input(1));
    if (!factor->SameShape(input)) return Misshapen("its inputs differ in shape");
  }
  return plan::Activate{input, out, function, factor};
}

Checked ReadNorm(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const auto weight, node.Floats(1));
  if (input.width % weight.size() != 0) return Misshapen("its weight does not tile a row");
  Normalization norm{.weight = weight.data(), .size = static_cast<int>(weight.size())};
  if (node.HasInput(2)) {
    HEARTH_ASSIGN(const auto bias, node.Floats(2));
    if (bias.size() != weight.size()) return Misshapen("its bias and weight differ in size");
    norm.bias = bias.data();
  }
  HEARTH_ASSIGN(norm.epsilon, node.Float("epsilon"));
  HEARTH_ASSIGN(norm.centered, node.Int("centered", 0, 1));
  return plan::Norm{input, out, norm};
}

Checked ReadRotary(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const plan::Table cos, node.PlainMatrix(1));
  HEARTH_ASSIGN(const plan::Table sin, node.PlainMatrix(2));
  HEARTH_ASSIGN(const int head_size, node.Int("head_size", 1, input.width));
  HEARTH_ASSIGN(const int interleaved, node.Int("interleaved", 0, 1));
  const int pairs = cos.columns;
  if (sin.columns != pairs || 2 * pairs > head_size || input.width % head_size != 0) {
    return Misshapen("its tables do not fit its heads");
  }
  HEARTH_ASSIGN(const auto positions, ReadPositionTable(node, std::min(cos.rows, sin.rows)));
  return plan::Rotary{input, out, cos, sin, positions, head_size, interleaved != 0};
}

Checked ReadPositionRows(NodeReader& node) {
  HEARTH_ASSIGN(const plan::Table table, node.PlainMatrix(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0));
  if (table.columns != out.width) return Misshapen("its table does not fit its output");
  HEARTH_ASSIGN(const auto positions, ReadPositionTable(node, table.rows));
  return plan::PositionRows{out, table, positions};
}

Checked ReadSampledRows(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  if (input.set != RowSet::kAll) return Misshapen("its input is sampled already");
  HEARTH_ASSIGN(const Rows out, node.Output(0, {RowSet::kSampled}, input.width));
  return plan::SampledRows{input, out};
}

Checked ReadColumns(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const int first, node.Int("first", 0, input.width - 1));
  HEARTH_ASSIGN(const int count, node.Int("count", 1, input.width - first));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, count));
  return plan::Pick{out, {{input, first, count, 1}}};
}

Checked ReadPick(NodeReader& node) {
  HEARTH_ASSIGN(const auto numbers, node.Ints("runs"));
  HEARTH_ASSIGN(const Rows out, node.Output(0));
  std::vector<plan::Pick::Run> runs;
  int64_t width = 0;
  for (size_t at = 0; at + 4 <= numbers.size(); at += 4) {
    const int64_t index = numbers[at], first = numbers[at + 1], count = numbers[at + 2];
    if (index < 0 || index >= node.inputs()) return Misshapen("a run has no input");
    HEARTH_ASSIGN(const Rows input, node.Input(static_cast<int>(index)));
    if (input.set != out.set || first < 0 || count < 0 || count > input.width - first) {
      return Misshapen("a run is outside its input");
    }
    runs.push_back({input, static_cast<int>(first), static_cast<int>(count),
                    numbers[at + 3] < 0 ? -1.0f : 1.0f});
    width += count;
  }
  if (width != out.width) return Misshapen("its runs do not fill its output");
  return plan::Pick{out, std::move(runs)};
}

Checked ReadSoftmax(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  return FinishGrouped(node, Grouped::Kind::kSoftmax, x, {}, x.size());
}

Checked ReadSum(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  return FinishGrouped(node, Grouped::Kind::kSum, x, {}, 1);
}

Checked ReadTopK(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const int k, node.Int("k", 1, x.size()));
  return FinishGrouped(node, Grouped::Kind::kTopK, x, {}, k);
}

Checked ReadTake(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const GroupedInput indices, ReadGrouped(node, 1));
  return FinishGrouped(node, Grouped::Kind::kTake, x, indices, indices.size());
}

Checked ReadMark(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const int size, node.Int("size", 1, kMaxDimension));
  std::optional<GroupedInput> marks;
  if (node.HasInput(1)) {
    HEARTH_ASSIGN(marks, ReadGrouped(node, 1));
    if (marks->size() != x.size()) return Misshapen("its inputs differ in shape");
  }
  return FinishGrouped(node, Grouped::Kind::kMark, x, marks, size);
}

}  // namespace hearth
