// Operators that work on a whole row, or with `groups` on each of that many equal parts of it.
// Routers are made of them. Rows hold indices as floats, counted from the start of their group.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

// One group of a row, in each operand.
struct Group {
  const KernelSet& kernels;
  std::span<const float> x;
  std::span<const float> second;  // Empty unless the node has a second input.
  std::span<float> out;
};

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

template <class Body>
BuiltOperator ForEachGroup(NodeReader& node, const GroupedInput& x,
                           const std::optional<GroupedInput>& second, int out_size, Body body) {
  if (out_size > kMaxDimension / x.groups || (second && second->rows.set != x.rows.set))
    return Misshapen("its operands differ in shape");
  HEARTH_ASSIGN(const Rows out, node.Output(0, x.rows, x.groups * out_size));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(x.rows, [&](int row) {
      for (int group = 0; group < x.groups; ++group) {
        const auto part = [&](const Rows& rows) {
          const int size = rows.width / x.groups;
          return std::span(step.Row(rows, row) + group * size, size);
        };
        body(Group{*step.kernels, part(x.rows), second ? part(second->rows) : std::span<float>(),
                   part(out)});
      }
    });
  });
}

bool IsWithin(float index, size_t size) { return index >= 0 && index < static_cast<float>(size); }

// From the largest down; of equal values, the first comes first.
void FindLargest(std::span<const float> values, std::span<float> indices) {
  size_t found = 0;
  for (size_t at = 0; at < values.size(); ++at) {
    size_t place = found;
    for (; place > 0 && values[static_cast<size_t>(indices[place - 1])] < values[at]; --place) {
      if (place < indices.size()) indices[place] = indices[place - 1];
    }
    if (place < indices.size()) indices[place] = static_cast<float>(at);
    found = std::min(found + 1, indices.size());
  }
}

}  // namespace

BuiltOperator BuildSoftmax(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  return ForEachGroup(node, x, {}, x.size(), [](const Group& group) {
    group.kernels.softmax(group.x.data(), static_cast<int>(group.x.size()), group.out.data());
  });
}

BuiltOperator BuildSum(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  return ForEachGroup(node, x, {}, 1, [](const Group& group) {
    group.out[0] = std::reduce(group.x.begin(), group.x.end(), 0.0f);
  });
}

BuiltOperator BuildTopK(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const int k, node.Int("k", 1, x.size()));
  return ForEachGroup(node, x, {}, k, [](const Group& group) { FindLargest(group.x, group.out); });
}

BuiltOperator BuildTake(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const GroupedInput indices, ReadGrouped(node, 1));
  return ForEachGroup(node, x, indices, indices.size(), [](const Group& group) {
    std::ranges::transform(group.second, group.out.begin(), [&](float index) {
      return IsWithin(index, group.x.size()) ? group.x[static_cast<size_t>(index)] : NAN;
    });
  });
}

// `size` zeros, with a one at each of the input's indices.
BuiltOperator BuildMark(NodeReader& node) {
  HEARTH_ASSIGN(const GroupedInput x, ReadGrouped(node, 0));
  HEARTH_ASSIGN(const int size, node.Int("size", 1, kMaxDimension));
  std::optional<GroupedInput> marks;
  if (node.HasInput(1)) {
    HEARTH_ASSIGN(marks, ReadGrouped(node, 1));
    if (marks->size() != x.size()) return Misshapen("its inputs differ in shape");
  }
  return ForEachGroup(node, x, marks, size, [](const Group& group) {
    std::ranges::fill(group.out, 0.0f);
    for (size_t at = 0; at < group.x.size(); ++at) {
      if (!IsWithin(group.x[at], group.out.size())) continue;
      group.out[static_cast<size_t>(group.x[at])] = group.second.empty() ? 1 : group.second[at];
    }
  });
}

}  // namespace hearth
