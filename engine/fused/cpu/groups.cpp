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

void Take(const Group& group) {
  std::ranges::transform(group.second, group.out.begin(), [&](float index) {
    return IsWithin(index, group.x.size()) ? group.x[static_cast<size_t>(index)] : NAN;
  });
}

void Mark(const Group& group) {
  std::ranges::fill(group.out, 0.0f);
  for (size_t at = 0; at < group.x.size(); ++at) {
    if (!IsWithin(group.x[at], group.out.size())) continue;
    group.out[static_cast<size_t>(group.x[at])] = group.second.empty() ? 1 : group.second[at];
  }
}

void RunGroup(plan::Grouped::Kind kind, const Group& group) {
  using enum plan::Grouped::Kind;
  const auto& [kernels, x, second, out] = group;
  switch (kind) {
    case kSoftmax: return kernels.softmax(x.data(), static_cast<int>(x.size()), out.data());
    case kSum: out[0] = std::reduce(x.begin(), x.end(), 0.0f); return;
    case kTopK: return FindLargest(x, out);
    case kTake: return Take(group);
    case kMark: return Mark(group);
  }
}

}  // namespace

CpuOperator Lower(const plan::Grouped& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.x, [&](int row) {
      for (int group = 0; group < op.groups; ++group) {
        const auto part = [&](const Rows& rows) {
          const int size = rows.width / op.groups;
          return std::span(step.Row(rows, row) + group * size, size);
        };
        RunGroup(op.kind, {*step.kernels, part(op.x),
                           op.second ? part(*op.second) : std::span<float>(), part(op.out)});
      }
    });
  });
}

}  // namespace hearth
