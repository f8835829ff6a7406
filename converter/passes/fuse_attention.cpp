// Attention with no mask, in a graph whose shapes are all fixed.
#include <algorithm>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/strides.h"
#include "engine/kernels/partial_attention.h"

namespace hearth {
namespace {

// A value as some other one's elements, times a factor.
struct Source {
  ValueId base;
  Shape shape;
  Strides strides;
  float factor = 1;
};

// The strides of the same elements under a shape that only has more or fewer axes of size one.
std::optional<Strides> Restrided(const Source& source, const Shape& shape) {
  Strides strides;
  size_t axis = 0;
  for (const int64_t size : shape) {
    while (size != 1 && axis < source.shape.size() && source.shape[axis] == 1) ++axis;
    if (size != 1 && (axis == source.shape.size() || source.shape[axis] != size))
      return std::nullopt;
    strides.push_back(size == 1 ? 0 : source.strides[axis++]);
  }
  return strides;
}

// As a padding mask does, once it is known to hide nothing.
bool AddsZeros(const Rewriter& rewriter, const Node& node) {
  if (node.op != "Add") return false;
  const auto& addend = rewriter.value(node.inputs[1]).constant;
  return addend && !addend->load_error && IsFloat(addend->type) &&
         std::ranges::count(addend->Floats(), 0) == addend->size();
}

Result<Source> SourceOf(const Rewriter& rewriter, ValueId id, int depth = 0) {
  constexpr int kMaxDepth = 16;
  const std::optional<Shape>& shape = rewriter.value(id).shape;
  if (!shape) return Leave();
  Source itself{id, *shape, StridesOf(*shape)};
  const Node* node = rewriter.Producer(id);
  if (node == nullptr || depth == kMaxDepth) return itself;
  if (node->op != "Reshape" && node->op != "Transpose" && node->op != "Mul" && node->op != "Div" &&
      !AddsZeros(rewriter, *node))
    return itself;
  HEARTH_ASSIGN(Source source, SourceOf(rewriter, node->inputs[0], depth + 1));
  if (node->op == "Transpose") {
    const auto order = node->Ints("perm");
    const Strides before = source.strides;
    for (size_t axis = 0; axis < before.size(); ++axis) {
      source.strides[axis] = before[order.empty() ? before.size() - 1 - axis : order[axis]];
    }
  } else if (node->op == "Reshape") {
    const bool dense = source.strides == StridesOf(source.shape);
    const std::optional<Strides> strides = dense ? itself.strides : Restrided(source, *shape);
    if (!strides) return itself;
    source.strides = *strides;
  } else if (node->op == "Add") {
    if (source.shape != *shape) return itself;
  } else {
    const auto& scalar = rewriter.value(node->inputs[1]).constant;
    if (!scalar || scalar->load_error || scalar->size() != 1 || source.shape != *shape)
      return itself;
    const float number = scalar->Floats()[0];
    source.factor = node->op == "Mul" ? source.factor * number : source.factor / number;
  }
  source.shape = *shape;
  return source;
}

// As [heads, rows, columns].
Result<Source> MatricesOf(const Rewriter& rewriter, ValueId id) {
  HEARTH_ASSIGN(Source source, SourceOf(rewriter, id));
  const int rank = static_cast<int>(source.shape.size());
  if (rank < 2 || HeldAs(rewriter.value(id).type) != ElementType::kFloat32) return Leave();
  const Shape shape = Join({Extent(source.shape, 0, rank - 2)}, Dimensions(source.shape, rank - 2));
  const std::optional<Strides> strides = Restrided(source, shape);
  if (!strides || std::ranges::max(*strides) > kMaxDimension) return Leave();
  return Source{source.base, shape, *strides, source.factor};
}

// The node that makes the value, but for reshapes and a factor.
Result<const Node*> Behind(const Rewriter& rewriter, const Source& source, std::string_view op) {
  const Node* node = rewriter.Producer(source.base);
  if (node == nullptr || node->op != op) return Leave();
  HEARTH_ASSIGN(const Source own, MatricesOf(rewriter, source.base));
  if (own.shape != source.shape || own.strides != source.strides) return Leave();
  return node;
}

Status Fuse(Rewriter& rewriter, bool may_round) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Source weights, MatricesOf(rewriter, node.inputs[0]));
  HEARTH_ASSIGN(const Node* softmax, Behind(rewriter, weights, "Softmax"));
  HEARTH_ASSIGN(const Source scores, MatricesOf(rewriter, softmax->inputs[0]));
  HEARTH_ASSIGN(const Node* product, Behind(rewriter, scores, "MatMul"));
  HEARTH_ASSIGN(const Source q, MatricesOf(rewriter, product->inputs[0]));
  HEARTH_ASSIGN(Source k, MatricesOf(rewriter, product->inputs[1]));
  HEARTH_ASSIGN(const Source v, MatricesOf(rewriter, node.inputs[1]));
  std::swap(k.shape[1], k.shape[2]);
  std::swap(k.strides[1], k.strides[2]);
  const int64_t axis = softmax->Int("axis", softmax->opset < 13 ? 1 : -1);
  const auto rank = std::ssize(rewriter.value(softmax->inputs[0]).shape.value_or(Shape()));
  const std::optional<Shape> shape = rewriter.value(node.outputs[0]).shape;
  if ((axis != -1 && axis != rank - 1) || k.shape != v.shape || q.shape[0] != k.shape[0] ||
      weights.factor * v.factor != 1 || !shape || Extent(*shape, 0) != Extent(q.shape, 0) ||
      q.shape[0] > kMaxHeads || q.shape[2] > kMaxHeadSize) {
    return Leave();
  }
  rewriter.Replace(0,
                   rewriter.Emit(op::kAttend, {q.base, k.base, v.base}, std::nullopt,
                                 {{"scale", FloatAttribute(q.factor * k.factor * scores.factor)},
                                  {"may_round", Shape{may_round ? 1 : 0}},
                                  {"shape", *shape},
                                  {"sizes", Shape{q.shape[0], q.shape[1], k.shape[1], q.shape[2]}},
                                  {"strides", Join(Join(q.strides, k.strides), v.strides)}}));
  return {};
}

// The operator can write its result by position, as the transpose after it would.
Status JoinHeads(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Source source, SourceOf(rewriter, node.outputs[0]));
  HEARTH_ASSIGN(const Source heads, SourceOf(rewriter, node.inputs[0]));
  const Node* attend = rewriter.Producer(heads.base);
  if (attend == nullptr || attend->op != op::kAttend || attend->Has("joins_heads")) return Leave();
  const auto sizes = attend->Ints("sizes");
  if (heads.shape != Shape{1, sizes[0], sizes[1], sizes[3]} || heads.factor != 1 ||
      heads.strides != StridesOf(heads.shape) ||
      !std::ranges::equal(node.Ints("perm"), Shape{0, 2, 1, 3})) {
    return Leave();
  }
  Attributes attributes = attend->attributes;
  attributes["joins_heads"] = IntAttribute(1);
  attributes["shape"] = source.shape;
  rewriter.Replace(0, rewriter.Emit(op::kAttend, attend->inputs, std::nullopt, attributes));
  return {};
}

}  // namespace

Status FuseAttention(Graph& graph, bool may_round) {
  const Rule rules[] = {
      {Op("MatMul", {Any(), Any()}), [&](Rewriter& rewriter) { return Fuse(rewriter, may_round); }},
      {Op("Transpose", {Any()}), JoinHeads, {"perm"}}};
  return Rewrite(graph, rules);
}

}  // namespace hearth
