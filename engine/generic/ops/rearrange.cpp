// Operators that move elements by a rule that does not depend on their values.
#include <algorithm>
#include <numeric>

#include "engine/base/memory.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

std::vector<int> AxesInOrder(size_t rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// The axes that an operator's `count` settings apply to: those given, or else the first.
Result<std::vector<int>> ChosenAxes(const std::vector<int64_t>& given, size_t count, int rank) {
  HEARTH_REQUIRE(given.empty() ? count <= static_cast<size_t>(rank) : given.size() == count,
                 "it has settings for {} axes", count);
  return given.empty() ? AxesInOrder(count) : CheckAxes(given, rank);
}

Status TransposeInput(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(auto order, ChosenAxes(call.IntsOf("perm", 1), x.rank(), x.rank()));
  if (call.node().Ints("perm").empty()) std::reverse(order.begin(), order.end());
  return call.Give(Transpose(call, x, order));
}

Status ExpandInput(OpCall& call) { return call.Give(Expand(call, call.in(0), call.in(1).Ints())); }

Status Tile(OpCall& call) {
  const Tensor& x = call.in(0);
  const Shape repeats = call.in(1).Ints();
  HEARTH_REQUIRE(std::ssize(repeats) == x.rank() && ElementCount(repeats),
                 "the repeats {} do not fit {}", Describe(repeats), Describe(x.shape()));
  const Strides own = StridesOf(x.shape());
  Shape shape, nested;
  Strides strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(ElementCount({repeats[axis], x.dim(axis)}).value_or(-1));
    nested.insert(nested.end(), {repeats[axis], x.dim(axis)});
    strides.insert(strides.end(), {0, own[axis]});
  }
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), shape));
  if (y.data() != nullptr) CopyStrided(call, nested, {x, strides}, {y, StridesOf(nested)});
  return call.Give(y);
}

Status Concat(OpCall& call) {
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), call.in(0).rank()));
  return call.Give(Concatenate(call, call.inputs(), axis));
}

Status Split(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), x.rank()));
  const int64_t parts = std::ssize(call.node().outputs);
  HEARTH_REQUIRE(call.node().Int("num_outputs", parts) == parts,
                 "its num_outputs is not its {} outputs", parts);
  std::vector<int64_t> sizes = call.IntsOf("split", 1);
  for (int64_t left = x.dim(axis); std::ssize(sizes) < parts && !call.has(1);
       left -= sizes.back()) {
    sizes.push_back(std::min(left, CeilDiv(x.dim(axis), parts)));
  }
  int64_t first = 0;
  for (int64_t part = 0; part < parts && std::ssize(sizes) == parts; first += sizes[part++]) {
    HEARTH_TRY(call.Give(Narrow(call, x, axis, first, sizes[part]), part));
  }
  HEARTH_REQUIRE(std::ssize(sizes) == parts && first == x.dim(axis),
                 "the parts {} do not make up axis {} of {}", Describe(sizes), axis,
                 Describe(x.shape()));
  return {};
}

Status Slice(OpCall& call) {
  const Tensor& x = call.in(0);
  const auto starts = call.IntsOf("starts", 1);
  const auto ends = call.IntsOf("ends", 2);
  const auto steps = call.has(4) ? call.in(4).Ints() : std::vector<int64_t>(starts.size(), 1);
  HEARTH_REQUIRE(ends.size() == starts.size() && steps.size() == starts.size(),
                 "its starts, ends and steps differ in number");
  HEARTH_ASSIGN(const auto axes, ChosenAxes(call.IntsOf("axes", 3), starts.size(), x.rank()));
  Shape shape = x.shape();
  StridedView view{x, StridesOf(shape)};
  for (size_t index = 0; index < axes.size(); ++index) {
    HEARTH_REQUIRE(steps[index] != 0, "a step is zero");
    const int axis = axes[index];
    const int64_t size = shape[axis];
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[index], -size, size);
    const auto place = [&](int64_t at, int64_t lowest) {
      return std::clamp(at < 0 ? at + size : at, lowest, step > 0 ? size : size - 1);
    };
    const int64_t start = place(starts[index], 0);
    const int64_t length = (place(ends[index], step > 0 ? 0 : -1) - start) * (step > 0 ? 1 : -1);
    shape[axis] = CeilDiv(std::max<int64_t>(length, 0), std::abs(step));
    view.offset += start * view.strides[axis];
    view.strides[axis] *= step;
  }
  if (shape == x.shape() && view.offset == 0) return call.Give(x);
  return call.Give(Materialize(call, std::move(shape), view));
}

// Which of `size` elements stands at `at`, which may be outside them.
int64_t PaddedSource(std::string_view mode, int64_t at, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(at, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * size - 2;
  const int64_t phase = (at % period + period) % period;
  return phase < size ? phase : period - phase;
}

Result<Tensor> PadAxis(const OpCall& call, const Tensor& x, int axis, int64_t before,
                       int64_t after) {
  const std::string_view mode = call.node().Text("mode", "constant");
  const int64_t size = x.dim(axis);
  if (mode != "constant") {
    HEARTH_REQUIRE(size > 0, "it repeats the elements of an empty axis");
    HEARTH_ASSIGN(const Tensor sources, call.New(ElementType::kInt64, {before + size + after}));
    for (int64_t at = 0; at < sources.size() && !call.dry(); ++at) {
      sources.data<int64_t>()[at] = PaddedSource(mode, at - before, size);
    }
    return Gather(call, x, sources, axis);
  }
  Tensor value = call.in(2);
  if (value.size() == 0) value = Tensor::Of<float>({}, {call.node().Float("value", 0)});
  HEARTH_ASSIGN(value, Reshape(value, {}));
  HEARTH_ASSIGN(value, Convert(call, value, x.type()));
  Tensor parts[] = {{}, x, {}};
  for (const int side : {0, 2}) {
    Shape shape = x.shape();
    shape[axis] = side == 0 ? before : after;
    HEARTH_ASSIGN(parts[side], Expand(call, value, shape));
  }
  return Concatenate(call, parts, axis);
}

Status Pad(OpCall& call) {
  Tensor y = call.in(0);
  const std::vector<int64_t> pads = call.IntsOf("pads", 1);
  const size_t count = call.has(3) ? call.in(3).size() : y.rank();
  HEARTH_REQUIRE(pads.size() == 2 * count, "it has {} pads for {} axes", pads.size(), count);
  HEARTH_ASSIGN(const auto axes, ChosenAxes(call.IntsOf("axes", 3), count, y.rank()));
  for (size_t index = 0; index < count; ++index) {
    const int axis = axes[index];
    int64_t before = pads[index], after = pads[count + index];
    HEARTH_REQUIRE(std::max(before, after) <= INT32_MAX && std::min(before, after) >= INT32_MIN &&
                       before + y.dim(axis) + after >= 0,
                   "the pads {} do not fit {}", Describe(pads), Describe(y.shape()));
    // A negative pad cuts, and past the last element it cuts the other side's padding.
    if (before < -y.dim(axis)) after += std::exchange(before, -y.dim(axis)) + y.dim(axis);
    if (after < -y.dim(axis)) before += std::exchange(after, -y.dim(axis)) + y.dim(axis);
    const int64_t cut = std::max<int64_t>(-before, 0);
    HEARTH_ASSIGN(y, Narrow(call, y, axis, cut, y.dim(axis) - cut + std::min<int64_t>(after, 0)));
    if (before <= 0 && after <= 0) continue;
    HEARTH_ASSIGN(y, PadAxis(call, y, axis, before + cut, std::max<int64_t>(after, 0)));
  }
  return call.Give(y);
}

Status MoveBlocks(OpCall& call) {
  const Tensor& x = call.in(0);
  const int64_t block = call.node().Int("blocksize", 0);
  HEARTH_REQUIRE(x.rank() == 4 && block >= 1 && block <= INT16_MAX, "blocks of {} do not fit {}",
                 block, Describe(x.shape()));
  const int64_t n = x.dim(0), c = x.dim(1), h = x.dim(2), w = x.dim(3), area = block * block;
  const bool depth_first = call.node().Text("mode", "DCR") == "DCR";
  const auto move = [&](const Shape& nested, const std::vector<int>& order,
                        const Shape& shape) -> Status {
    HEARTH_ASSIGN(const Tensor blocks, Reshape(x, nested));
    HEARTH_ASSIGN(const Tensor moved, Transpose(call, blocks, order));
    return call.Give(Reshape(moved, shape));
  };
  if (call.node().op == "SpaceToDepth") {
    return move({n, c, h / block, block, w / block, block},
                depth_first ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4},
                {n, c * area, h / block, w / block});
  }
  const Shape shape{n, c / area, h * block, w * block};
  return depth_first ? move({n, block, block, c / area, h, w}, {0, 3, 4, 1, 5, 2}, shape)
                     : move({n, c / area, block, block, h, w}, {0, 1, 4, 2, 5, 3}, shape);
}

constexpr OpSpec kRearrangeOps[] = {
    {"Concat", 4, "T*", 1, "axis!", Concat},
    {"DepthToSpace", 1, "A", 1, "blocksize! mode=DCR|CRD", MoveBlocks},
    {"Expand", 8, "A I$", 1, "", ExpandInput},
    {"Pad", 2, "T I?$ T? I?$", 1, "mode=constant|reflect|edge|wrap pads value", Pad},
    {"Slice", 1, "A I?$ I?$ I?$ I?$", 1, "starts ends axes", Slice},
    {"SpaceToDepth", 1, "A", 1, "blocksize! mode=DCR|CRD", MoveBlocks},
    {"Split", 2, "A I?$", kAnyOutputs, "axis split num_outputs", Split},
    {"Tile", 6, "A I$", 1, "", Tile},
    {"Transpose", 1, "A", 1, "perm", TransposeInput},
};

}  // namespace

std::span<const OpSpec> RearrangeOps() { return kRearrangeOps; }

Result<Tensor> Transpose(const OpCall& call, const Tensor& x, const std::vector<int>& order) {
  HEARTH_REQUIRE(std::ssize(order) == x.rank(), "{} does not have {} axes", Describe(x.shape()),
                 order.size());
  const Strides own = StridesOf(x.shape());
  Shape shape;
  Strides strides;
  std::vector<int> long_axes;
  for (const int axis : order) {
    shape.push_back(x.dim(axis));
    strides.push_back(own[axis]);
    if (x.dim(axis) != 1) long_axes.push_back(axis);
  }
  if (std::is_sorted(long_axes.begin(), long_axes.end())) return x.WithShape(std::move(shape));
  return Materialize(call, std::move(shape), {x, strides});
}

Result<Tensor> SwapAxes(const OpCall& call, const Tensor& x, int a, int b) {
  HEARTH_ASSIGN(const int first, CheckAxis(a, x.rank()));
  HEARTH_ASSIGN(const int second, CheckAxis(b, x.rank()));
  std::vector<int> order = AxesInOrder(x.rank());
  std::swap(order[first], order[second]);
  return Transpose(call, x, order);
}

Result<Tensor> Expand(const OpCall& call, const Tensor& x, const Shape& shape) {
  HEARTH_TRY(CheckShape(shape));
  HEARTH_ASSIGN(const Shape whole, Broadcast(x.shape(), shape));
  if (ElementCount(whole) == x.size()) return x.WithShape(whole);
  return Materialize(call, whole, {x, BroadcastStrides(x.shape(), whole)});
}

Result<Tensor> Narrow(const OpCall& call, const Tensor& x, int axis, int64_t first, int64_t count) {
  HEARTH_REQUIRE(axis < x.rank() && first >= 0 && count >= 0 && count <= x.dim(axis) - first,
                 "axis {} of {} lacks {} elements from {}", axis, Describe(x.shape()), count,
                 first);
  if (count == x.dim(axis)) return x;
  Shape shape = x.shape();
  shape[axis] = count;
  const Strides strides = StridesOf(x.shape());
  return Materialize(call, std::move(shape), {x, strides, first * strides[axis]});
}

Result<Tensor> Concatenate(const OpCall& call, std::span<const Tensor> parts, int axis) {
  const auto filled =
      std::find_if(parts.begin(), parts.end(), [](const Tensor& part) { return part.size() > 0; });
  const Tensor& model = filled != parts.end() ? *filled : parts[0];
  Shape shape = model.shape();
  HEARTH_TRY(CheckAxis(axis, model.rank()));
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    Shape rest = part.shape();
    if (rest.size() == shape.size()) rest[axis] = shape[axis];
    // As in PyTorch and ONNX Runtime, an empty tensor joins anything.
    if (rest != shape && part.size() == 0) continue;
    HEARTH_REQUIRE(rest == shape && HeldAs(part.type()) == HeldAs(parts[0].type()),
                   "{} and {} do not join along axis {}", Describe(model), Describe(part), axis);
    shape[axis] += part.dim(axis);
  }
  HEARTH_ASSIGN(Tensor y, call.New(parts[0].type(), shape));
  StridedView place{y, StridesOf(shape)};
  for (const Tensor& part : parts) {
    if (part.size() == 0) continue;
    CopyStrided(call, part.shape(), {part, StridesOf(part.shape())}, place);
    place.offset += part.dim(axis) * place.strides[axis];
  }
  return y;
}

}  // namespace hearth
