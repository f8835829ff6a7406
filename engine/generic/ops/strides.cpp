#include "engine/generic/ops/strides.h"

#include <algorithm>
#include <cstring>

namespace hearth {
namespace {

using Offsets = std::array<int64_t, Stretch::kOperands>;

struct Axis {
  int64_t size;
  Offsets strides;
};

// From the innermost out, without axes of one, and with neighbours joined where all operands allow.
std::vector<Axis> JoinAxes(const Shape& shape, std::initializer_list<Strides> operands) {
  std::vector<Axis> axes;
  for (size_t index = shape.size(); index-- > 0;) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index], {}};
    bool continues = !axes.empty();
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      axis.strides[operand] = operands.begin()[operand][index];
      continues =
          continues && axis.strides[operand] == axes.back().strides[operand] * axes.back().size;
    }
    if (continues) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, {}});
  return axes;
}

}  // namespace

Result<int> CheckAxis(int64_t axis, int rank) {
  HEARTH_REQUIRE(axis >= -rank && axis < rank, "axis {} is outside a tensor of {} axes", axis,
                 rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Result<std::vector<int>> CheckAxes(std::span<const int64_t> axes, int rank) {
  std::vector<int> checked;
  for (const int64_t given : axes) {
    HEARTH_ASSIGN(const int axis, CheckAxis(given, rank));
    HEARTH_REQUIRE(std::count(checked.begin(), checked.end(), axis) == 0, "axis {} repeats", axis);
    checked.push_back(axis);
  }
  return checked;
}

int64_t Extent(const Shape& shape, int first, int end) {
  int64_t extent = 1;
  for (int axis = first; axis < end && axis < std::ssize(shape); ++axis) extent *= shape[axis];
  return extent;
}

Shape Dimensions(const Shape& shape, int first, int end) {
  end = std::clamp(end, 0, static_cast<int>(shape.size()));
  return {shape.begin() + std::min(first, end), shape.begin() + end};
}

Shape Join(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Strides StridesOf(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Result<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    const int64_t other = shorter[shorter.size() - back];
    HEARTH_REQUIRE(size == other || size == 1 || other == 1,
                   "the shapes {} and {} do not broadcast", Describe(a), Describe(b));
    if (size == 1) size = other;
  }
  return shape;
}

Strides BroadcastStrides(const Shape& from, const Shape& to) {
  Strides strides(to.size());
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t size = from[from.size() - back];
    if (size != 1) strides[to.size() - back] = stride;
    stride *= size;
  }
  return strides;
}

int64_t OffsetOf(int64_t index, const Shape& shape, const Strides& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

void ForEachStretch(const OpCall& call, const Shape& shape, std::initializer_list<Strides> operands,
                    FunctionRef<void(const Stretch&)> body) {
  const std::vector<Axis> axes = JoinAxes(shape, operands);
  call.ForRanges(Extent(shape, 0), 1, [&](int64_t first, int64_t end) {
    Stretch stretch{first, 0, {}, axes[0].strides};
    std::array<int64_t, 2 * kMaxRank> position{};
    const auto move = [&](size_t axis, int64_t by) {
      position[axis] += by;
      for (size_t operand = 0; operand < Stretch::kOperands; ++operand) {
        stretch.at[operand] += by * axes[axis].strides[operand];
      }
    };
    for (size_t axis = 0; first > 0; first /= axes[axis++].size)
      move(axis, first % axes[axis].size);
    for (; stretch.first < end; stretch.first += stretch.count) {
      stretch.count = std::min(axes[0].size - position[0], end - stretch.first);
      body(stretch);
      move(0, stretch.count);
      for (size_t axis = 0; axis + 1 < axes.size() && position[axis] == axes[axis].size; ++axis) {
        move(axis, -axes[axis].size);
        move(axis + 1, 1);
      }
    }
  });
}

void CopyStrided(const OpCall& call, const Shape& shape, const StridedView& from,
                 const StridedView& to) {
  if (from.tensor.data() == nullptr || to.tensor.data() == nullptr || Extent(shape, 0) == 0) return;
  VisitWidth(from.tensor, [&]<class T>(T) {
    ForEachStretch(call, shape, {from.strides, to.strides}, [&](const Stretch& stretch) {
      const T* source = from.tensor.data<T>() + from.offset + stretch.at[0];
      T* target = to.tensor.data<T>() + to.offset + stretch.at[1];
      const auto [source_step, target_step, unused] = stretch.step;
      const int64_t count = stretch.count;
      if (source_step == 1 && target_step == 1) {
        std::memcpy(target, source, count * sizeof(T));
      } else if (source_step == 0 && target_step == 1) {
        std::fill_n(target, count, *source);
      } else {
        for (int64_t i = 0; i < count; ++i) target[i * target_step] = source[i * source_step];
      }
    });
  });
}

Result<Tensor> Materialize(const OpCall& call, Shape shape, const StridedView& view) {
  HEARTH_ASSIGN(Tensor out, call.New(view.tensor.type(), std::move(shape)));
  CopyStrided(call, out.shape(), view, {out, StridesOf(out.shape())});
  return out;
}

}  // namespace hearth
