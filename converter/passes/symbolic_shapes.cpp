#include "converter/passes/symbolic_shapes.h"

#include <algorithm>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/strides.h"

namespace hearth {
namespace {

constexpr std::string_view kKeepShape[] = {"Cast",     "Erf",     "Gelu",
                                           "Identity", "IsNaN",   "LayerNormalization",
                                           "Neg",      "Not",     "RMSNormalization",
                                           "Relu",     "Sigmoid", "Softmax",
                                           "Sqrt",     "Swish",   "Tanh"};
constexpr std::string_view kBroadcast[] = {"Add", "And", "Div", "Mul", "Or", "Pow", "Sub", "Where"};
constexpr std::string_view kKeepElements[] = {"Cast", "Identity", "Reshape", "Squeeze",
                                              "Unsqueeze"};

// A graph that adds up more unrelated sizes than this gets new symbols, so that sets stay small.
constexpr size_t kMostSymbols = 8;

bool Among(std::span<const std::string_view> names, const Node& node) {
  return std::ranges::count(names, node.op) > 0;
}

Sizes AsSizes(const Shape& numbers) {
  Sizes sizes;
  for (const int64_t number : numbers) sizes.push_back({number});
  return sizes;
}

std::optional<Sizes> Broadcast(std::optional<Sizes> a, std::optional<Sizes> b) {
  if (!a || !b) return std::nullopt;
  if (a->size() < b->size()) std::swap(a, b);
  auto size = a->end() - std::ssize(*b);
  for (const Size& other : *b) {
    if (*size == Size{1} || (other.is_number() && other.number != 1)) {
      *size = other;
    } else if (!size->is_number()) {
      size->symbols.insert(other.symbols.begin(), other.symbols.end());
    }
    ++size;
  }
  return a;
}

std::optional<Sizes> Multiplied(std::optional<Sizes> a, std::optional<Sizes> b) {
  if (!a || !b || a->size() < 2 || b->size() < 2) return std::nullopt;
  a->back() = b->end()[-2] = {1};
  return Broadcast(a, b);
}

std::optional<Sizes> Transposed(const Node& node, const Sizes& x) {
  const auto order = CheckAxes(node.Ints("perm"), static_cast<int>(x.size()));
  if (!order || order->size() != x.size()) return std::nullopt;
  Sizes y;
  for (const int axis : *order) y.push_back(x[axis]);
  return y;
}

std::optional<Sizes> Gathered(const Node& node, Sizes x, const Sizes& indices) {
  const auto axis = CheckAxis(node.Int("axis", 0), static_cast<int>(x.size()));
  if (!axis) return std::nullopt;
  x.insert(x.erase(x.begin() + *axis), indices.begin(), indices.end());
  return x;
}

std::optional<Sizes> Unsqueezed(Sizes x, const Shape& given) {
  auto axes = CheckAxes(given, static_cast<int>(x.size() + given.size()));
  if (!axes) return std::nullopt;
  std::ranges::sort(*axes);
  for (const int axis : *axes) x.insert(x.begin() + axis, {1});
  return x;
}

// The product of the numbers, which are removed. Unset if it is not positive, or too large.
std::optional<int64_t> TakeNumbers(Sizes& sizes) {
  Shape numbers;
  std::erase_if(sizes, [&](const Size& size) {
    if (size.is_number()) numbers.push_back(size.number);
    return size.is_number();
  });
  const std::optional<int64_t> product = ElementCount(numbers);
  return product == 0 ? std::nullopt : product;
}

}  // namespace

SymbolicShapes::SymbolicShapes(const Graph& graph) : graph_(graph) {
  // Nothing enforces that axes of the same name are equally long.
  for (const ValueId id : graph.inputs) {
    if (!graph.values[id].shape) continue;
    Sizes sizes;
    for (const int64_t size : *graph.values[id].shape)
      sizes.push_back(size == kOpenDimension ? NewSize() : Size{size});
    SetShape(id, std::move(sizes));
  }
}

void SymbolicShapes::SetShape(ValueId id, Sizes shape) {
  std::set<int>& factors = factors_[id];
  if (factors.size() > kMostSymbols * kMaxRank) factors.clear();
  for (const Size& size : shape) factors.insert(size.symbols.begin(), size.symbols.end());
  shapes_[id] = std::move(shape);
}

std::optional<Sizes> SymbolicShapes::ShapeOf(ValueId id) const {
  if (id != kNone && graph_.values[id].constant) return AsSizes(graph_.values[id].constant->shape);
  const auto found = shapes_.find(id);
  return found == shapes_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Sizes> SymbolicShapes::ElementsOf(ValueId id) const {
  if (id != kNone && graph_.values[id].constant) {
    const Constant& constant = *graph_.values[id].constant;
    if (constant.type != ElementType::kInt64 || constant.load_error || constant.shape.size() > 1 ||
        std::cmp_greater(constant.size(), kMaxRank)) {
      return std::nullopt;
    }
    return AsSizes(constant.Ints());
  }
  const auto found = elements_.find(id);
  return found == elements_.end() ? std::nullopt : std::optional(found->second);
}

void SymbolicShapes::Visit(const Node& node) {
  for (const ValueId id : node.outputs) {
    if (id == kNone) continue;
    std::optional<Sizes> shape = id == node.outputs[0] ? InferShape(node) : std::nullopt;
    if (const auto elements = id == node.outputs[0] ? InferElements(node) : std::nullopt) {
      if (node.op == "Squeeze" && elements->size() == 1) shape.emplace();
      if (node.op == "Shape" || node.op == "Slice" || node.op == "Concat")
        shape = AsSizes({std::ssize(*elements)});
      if (shape && shape->size() <= 1 && elements->size() <= kMaxRank) elements_[id] = *elements;
    }
    const Value& value = graph_.values[id];
    if (!shape && value.fixed_rank && value.shape) {
      shape.emplace();
      while (shape->size() < value.shape->size()) shape->push_back(NewSize());
    }
    if (!shape || shape->size() > kMaxRank) continue;
    for (Size& size : *shape) {
      if (size.symbols.size() > kMostSymbols) size = NewSize();
    }
    if (node.op == "Reshape" || node.op == "Transpose") factors_[id] = factors_[node.Input(0)];
    SetShape(id, std::move(*shape));
  }
}

// A list that older opsets have as an attribute, and newer ones as an input. Empty if omitted.
std::optional<Shape> SymbolicShapes::NumbersOf(const Node& node, std::string_view attribute,
                                               size_t input) const {
  if (node.Input(input) == kNone)
    return Shape(node.Ints(attribute).begin(), node.Ints(attribute).end());
  const auto elements = ElementsOf(node.Input(input));
  if (!elements || !std::ranges::all_of(*elements, &Size::is_number)) return std::nullopt;
  Shape numbers;
  for (const Size& element : *elements) numbers.push_back(element.number);
  return numbers;
}

std::optional<Sizes> SymbolicShapes::InferShape(const Node& node) {
  if (node.op == "Reshape") return Reshaped(node);
  std::optional<Sizes> x = ShapeOf(node.Input(0));
  if (!x || Among(kKeepShape, node)) return x;
  if (Among(kBroadcast, node)) {
    for (const ValueId id : node.inputs) x = Broadcast(x, ShapeOf(id));
    return x;
  }
  if (node.op == "MatMul") return Multiplied(x, ShapeOf(node.Input(1)));
  if (node.op == "Transpose") return Transposed(node, *x);
  if (node.op == "Concat") return Joined(node, *x);
  if (node.op == "Gather") {
    const auto indices = ShapeOf(node.Input(1));
    return indices ? Gathered(node, *x, *indices) : std::nullopt;
  }
  if (node.op == "Unsqueeze") {
    const auto axes = NumbersOf(node, "axes", 1);
    return axes ? Unsqueezed(*x, *axes) : std::nullopt;
  }
  if (node.op == op::kDense && !x->empty()) {
    x->back() = {graph_.values[node.inputs[1]].matrix->rows()};
    return x;
  }
  if (node.op != op::kLookup) return std::nullopt;
  x->push_back({graph_.values[node.inputs[1]].matrix->columns()});
  return x;
}

// Only for fixed sizes, since an empty tensor of any shape may be joined.
std::optional<Sizes> SymbolicShapes::Joined(const Node& node, Sizes first) const {
  const auto axis = CheckAxis(node.Int("axis", 0), static_cast<int>(first.size()));
  if (!axis) return std::nullopt;
  first[*axis] = {0};
  for (const ValueId id : node.inputs) {
    const auto part = ShapeOf(id);
    Sizes open = part.value_or(Sizes());
    if (!part || open.size() != first.size() || !TakeNumbers(open) || !open.empty())
      return std::nullopt;
    first[*axis].number += (*part)[*axis].number;
  }
  return first;
}

std::optional<Sizes> SymbolicShapes::InferElements(const Node& node) const {
  if (node.op == "Shape") {
    const auto shape = ShapeOf(node.Input(0));
    return shape ? Sliced(node, *shape) : std::nullopt;
  }
  std::optional<Sizes> x = ElementsOf(node.Input(0));
  if (!x || (node.op == "Cast" && node.Int("to", 0) != static_cast<int>(ElementType::kInt64)))
    return std::nullopt;
  if (Among(kKeepElements, node)) return x;
  if (node.op == "Slice") return Sliced(node, *x);
  Sizes elements;
  if (node.op == "Concat") {
    for (const ValueId id : node.inputs) {
      const auto part = ElementsOf(id);
      if (!part) return std::nullopt;
      elements.insert(elements.end(), part->begin(), part->end());
    }
    return elements;
  }
  const auto indices = node.op == "Gather" ? NumbersOf(node, "", 1) : std::nullopt;
  if (!indices) return std::nullopt;
  for (const int64_t index : *indices) {
    const auto at = CheckAxis(index, static_cast<int>(x->size()));
    if (!at) return std::nullopt;
    elements.push_back((*x)[*at]);
  }
  return elements;
}

// What a Slice or a Shape keeps of a vector.
std::optional<Sizes> SymbolicShapes::Sliced(const Node& node, const Sizes& elements) const {
  const int64_t count = std::ssize(elements);
  std::optional<Shape> start = Shape{node.Int("start", 0)}, end = Shape{node.Int("end", count)};
  if (node.op == "Slice") {
    start = NumbersOf(node, "starts", 1);
    end = NumbersOf(node, "ends", 2);
    if (node.Input(4) != kNone && NumbersOf(node, "", 4) != Shape{1}) return std::nullopt;
  }
  if (!start || !end || start->size() != 1 || end->size() != 1) return std::nullopt;
  const auto place = [&](int64_t at) {
    return elements.begin() + std::clamp<int64_t>(at < 0 ? at + count : at, 0, count);
  };
  return Sizes(place(start->front()), std::max(place(start->front()), place(end->front())));
}

std::optional<Sizes> SymbolicShapes::Reshaped(const Node& node) {
  const std::optional<Sizes> from = ShapeOf(node.Input(0));
  std::optional<Sizes> to = ElementsOf(node.Input(1));
  if (!to) return std::nullopt;
  for (size_t axis = 0; axis < to->size() && node.Int("allowzero", 0) == 0; ++axis) {
    Size& size = (*to)[axis];
    // A zero copies the input's size. An open size may be zero too, which is harmless only if the
    // input is then empty.
    if (size == Size{0}) {
      size = from && axis < from->size() ? (*from)[axis] : NewSize();
    } else if (!size.is_number() && !std::ranges::includes(factors_[node.Input(0)], size.symbols)) {
      size = NewSize();
    }
  }
  const auto open = std::ranges::find(*to, Size{-1});
  if (open == to->end()) return to;
  Sizes others = *to;
  others.erase(others.begin() + (open - to->begin()));
  *open = Remaining(from, std::move(others));
  return to;
}

// The size that a reshape's -1 stands for.
Size SymbolicShapes::Remaining(const std::optional<Sizes>& from, Sizes others) {
  if (!from) return NewSize();
  const Size& unknown = quotients_.try_emplace({*from, others}, NewSize()).first->second;
  Sizes left = *from;
  const std::optional<int64_t> dividend = TakeNumbers(left), divisor = TakeNumbers(others);
  if (!dividend || !divisor || *dividend % *divisor != 0) return unknown;
  for (const Size& size : others) {
    const auto same = std::ranges::find(left, size);
    if (same == left.end()) return unknown;
    left.erase(same);
  }
  if (left.empty()) return {*dividend / *divisor};
  return left.size() == 1 && dividend == divisor ? left[0] : unknown;
}

}  // namespace hearth
