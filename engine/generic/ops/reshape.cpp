// Operators that read or change a shape, and move no element.
#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

Status Identity(OpCall& call) { return call.Give(call.in(0)); }

Status Dropout(OpCall& call) {
  const Tensor& training = call.in(2);
  if (training.data() != nullptr && training.Int() != 0) {
    return Fail(ErrorCode::kUnsupported, "training mode is not implemented");
  }
  if (call.wants(1)) {
    const ElementType type = call.node().opset < 10 ? call.in(0).type() : ElementType::kBool;
    HEARTH_TRY(call.Give(Filled(call, type, call.in(0).shape(), 1), 1));
  }
  return call.Give(call.in(0));
}

Status ShapeOf(OpCall& call) {
  const int rank = call.in(0).rank();
  const auto bound = [&](std::string_view name, int fallback) {
    const int64_t axis = call.node().Int(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const Shape part = Dimensions(call.in(0).shape(), bound("start", 0), bound("end", rank));
  return call.Give(Tensor::Of<int64_t>({std::ssize(part)}, part));
}

Status SizeOf(OpCall& call) { return call.Give(Tensor::Of<int64_t>({}, {call.in(0).size()})); }

Status ReshapeInput(OpCall& call) {
  const Tensor& x = call.in(0);
  Shape shape = call.in(1).Ints();
  for (size_t axis = 0; axis < shape.size() && call.node().Int("allowzero", 0) == 0; ++axis) {
    if (shape[axis] != 0) continue;
    HEARTH_REQUIRE(axis < x.shape().size(), "the shape {} copies an axis that {} lacks",
                   Describe(shape), Describe(x.shape()));
    shape[axis] = x.shape()[axis];
  }
  return call.Give(Reshape(x, shape));
}

Status Flatten(OpCall& call) {
  const Tensor& x = call.in(0);
  const int64_t given = call.node().Int("axis", 1);
  HEARTH_ASSIGN(const int axis, given == x.rank() ? x.rank() : CheckAxis(given, x.rank()));
  return call.Give(x.WithShape({Extent(x.shape(), 0, axis), Extent(x.shape(), axis)}));
}

Status Squeeze(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(const auto axes, CheckAxes(call.IntsOf("axes", 1), x.rank()));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool named = std::count(axes.begin(), axes.end(), axis) > 0;
    HEARTH_REQUIRE(!named || x.dim(axis) == 1, "axis {} of {} is not 1", axis, Describe(x.shape()));
    if (axes.empty() ? x.dim(axis) != 1 : !named) shape.push_back(x.dim(axis));
  }
  return call.Give(x.WithShape(std::move(shape)));
}

Status Unsqueeze(OpCall& call) {
  const std::vector<int64_t> given = call.IntsOf("axes", 1);
  Shape shape = call.in(0).shape();
  HEARTH_TRY(CheckShape(Shape(shape.size() + given.size())));
  HEARTH_ASSIGN(auto axes, CheckAxes(given, static_cast<int>(shape.size() + given.size())));
  std::sort(axes.begin(), axes.end());
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return call.Give(call.in(0).WithShape(std::move(shape)));
}

constexpr OpSpec kReshapeOps[] = {
    {"Dropout", 7, "F A?~ B?", 2, "ratio seed", Dropout},
    {"Flatten", 1, "A", 1, "axis", Flatten},
    {"Identity", 1, "V", 1, "", Identity},
    {"Reshape", 5, "A I$", 1, "allowzero", ReshapeInput},
    {"Shape", 1, "A~", 1, "start end", ShapeOf},
    {"Size", 1, "A~", 1, "", SizeOf},
    {"Squeeze", 1, "A I?$", 1, "axes", Squeeze},
    {"Unsqueeze", 1, "A I?$", 1, "axes", Unsqueeze},
};

}  // namespace

std::span<const OpSpec> ReshapeOps() { return kReshapeOps; }

Result<Tensor> Reshape(const Tensor& x, const Shape& shape) {
  HEARTH_TRY(CheckShape(Shape(shape.size())));
  Shape resolved = shape;
  if (const auto open = std::find(resolved.begin(), resolved.end(), -1); open != resolved.end()) {
    *open = 1;
    const int64_t rest = ElementCount(resolved).value_or(0);
    *open = rest > 0 ? x.size() / rest : -1;
  }
  HEARTH_REQUIRE(ElementCount(resolved) == x.size(), "{} does not fit the shape {}",
                 Describe(x.shape()), Describe(shape));
  return x.WithShape(std::move(resolved));
}

Result<Tensor> AlongAxis(const Tensor& vector, const Tensor& x, int axis) {
  if (!vector.present()) return vector;
  HEARTH_REQUIRE(axis < x.rank() && (vector.size() == 1 || vector.size() == x.dim(axis)),
                 "{} does not fit axis {} of {}", Describe(vector.shape()), axis,
                 Describe(x.shape()));
  return vector.WithShape(Join({vector.size()}, Shape(x.rank() - axis - 1, 1)));
}

}  // namespace hearth
