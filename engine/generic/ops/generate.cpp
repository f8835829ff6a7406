// Operators that make a tensor from a shape and a rule.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// The converter turns the attribute `value` into a second input.
Status ConstantOfShape(OpCall& call) {
  HEARTH_ASSIGN(const Tensor value,
                call.has(1) ? Reshape(call.in(1), {}) : Tensor::Of<float>({}, {0}));
  return call.Give(Expand(call, value, call.in(0).Ints()));
}

Status Range(OpCall& call) {
  for (const Tensor& input : call.inputs()) HEARTH_TRY(Reshape(input, {}));
  const ElementType type = call.in(0).type();
  // A long double holds every 64-bit integer.
  const auto number = [&](size_t input) {
    return IsFloat(type) ? call.in(input).Number() : static_cast<long double>(call.in(input).Int());
  };
  const long double start = number(0), step = number(2);
  const long double steps = (number(1) - start) / step;
  HEARTH_REQUIRE(std::isfinite(steps), "its step is zero, or a bound is not finite");
  const auto count = ConvertElement<int64_t>(IsFloat(type) ? std::ceil(static_cast<double>(steps))
                                                           : std::ceil(steps));
  HEARTH_ASSIGN(const Tensor y, call.New(WideType(type), {std::max<int64_t>(count, 0)}));
  VisitWide(type, [&]<class T>(T) {
    for (int64_t index = 0; index < count && !call.dry(); ++index) {
      y.data<T>()[index] = static_cast<T>(start + index * step);
    }
  });
  return call.Give(Convert(call, y, type));
}

// True where `holds(column - row)`.
Result<Tensor> Diagonals(const OpCall& call, const Tensor& x, FunctionRef<bool(int64_t)> holds) {
  HEARTH_REQUIRE(x.rank() >= 2, "{} is not a matrix", Describe(x.shape()));
  HEARTH_ASSIGN(Tensor mask, call.New(ElementType::kBool, {x.dim(-2), x.dim(-1)}));
  uint8_t* out = mask.data<uint8_t>();
  for (int64_t row = 0; row < x.dim(-2) && out != nullptr; ++row) {
    for (int64_t column = 0; column < x.dim(-1); ++column) *out++ = holds(column - row) ? 1 : 0;
  }
  return mask;
}

Status EyeLike(OpCall& call) {
  const int64_t diagonal = call.node().Int("k", 0);
  HEARTH_ASSIGN(const ElementType type, call.Type("dtype", call.in(0).type()));
  HEARTH_ASSIGN(const Tensor mask,
                Diagonals(call, call.in(0), [&](int64_t at) { return at == diagonal; }));
  return call.Give(Convert(call, mask, type));
}

Status Trilu(OpCall& call) {
  const int64_t diagonal = call.in(1).data() != nullptr ? call.in(1).Int() : 0;
  const bool upper = call.node().Int("upper", 1) != 0;
  HEARTH_ASSIGN(const Tensor mask, Diagonals(call, call.in(0), [&](int64_t at) {
                  return upper ? at >= diagonal : at <= diagonal;
                }));
  HEARTH_ASSIGN(const Tensor zero, Filled(call, call.in(0).type(), {}, 0));
  return call.Give(Select(call, mask, call.in(0), zero));
}

Status OneHot(OpCall& call) {
  const Tensor& indices = call.in(0);
  HEARTH_REQUIRE(call.in(1).size() == 1 && call.in(2).shape() == Shape{2},
                 "it needs one depth and two values");
  const int64_t depth = call.in(1).Int();
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", -1), indices.rank() + 1));
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  HEARTH_ASSIGN(const Tensor hot, Filled(call, ElementType::kBool, shape, 0));
  const int64_t inner = Extent(indices.shape(), axis);
  for (int64_t at = 0; at < indices.size() && hot.data() != nullptr; ++at) {
    const int64_t index = indices.Int(at) < 0 ? indices.Int(at) + depth : indices.Int(at);
    if (index < 0 || index >= depth) continue;
    hot.data<uint8_t>()[(at / inner * depth + index) * inner + at % inner] = 1;
  }
  HEARTH_ASSIGN(const Tensor off, Narrow(call, call.in(2), 0, 0, 1));
  HEARTH_ASSIGN(const Tensor on, Narrow(call, call.in(2), 0, 1, 1));
  return call.Give(Select(call, hot, on, off));
}

// The same request gives the same numbers: a node without a seed takes its name and the request's.
template <bool kNormal>
Status Random(OpCall& call) {
  const NodeInfo& node = call.node();
  HEARTH_ASSIGN(const ElementType type,
                call.Type("dtype", call.has(0) ? call.in(0).type() : ElementType::kFloat32));
  HEARTH_ASSIGN(
      const Tensor y,
      call.New(ElementType::kFloat32, call.has(0) ? call.in(0).shape() : call.IntsOf("shape", 0)));
  const std::string key =
      call.seed() == 0 ? node.name : fmt::format("{} {}", node.name, call.seed());
  std::seed_seq sequence(key.begin(), key.end());
  std::mt19937 engine(sequence);
  if (node.Has("seed")) engine.seed(std::bit_cast<uint32_t>(node.Float("seed", 0)));
  std::conditional_t<kNormal, std::normal_distribution<float>,
                     std::uniform_real_distribution<float>>
      standard;
  const float origin = node.Float(kNormal ? "mean" : "low", 0);
  const float spread = kNormal ? node.Float("scale", 1) : node.Float("high", 1) - origin;
  if (y.data() != nullptr) {
    std::generate_n(y.data<float>(), y.size(), [&] { return origin + spread * standard(engine); });
  }
  return call.Give(Convert(call, y, type));
}

constexpr OpSpec kGenerateOps[] = {
    {"ConstantOfShape", 9, "I$ A?", 1, "", ConstantOfShape},
    {"EyeLike", 9, "A~", 1, "dtype k", EyeLike},
    {"OneHot", 9, "A A$ A", 1, "axis", OneHot},
    {"RandomNormal", 1, "", 1, "dtype mean scale seed shape!", Random<true>, false},
    {"RandomNormalLike", 1, "A~", 1, "dtype mean scale seed", Random<true>, false},
    {"RandomUniform", 1, "", 1, "dtype high low seed shape!", Random<false>, false},
    {"RandomUniformLike", 1, "A~", 1, "dtype high low seed", Random<false>, false},
    {"Range", 11, "N$ N$ N$", 1, "stash_type=1|11", Range},
    {"Trilu", 14, "A I?", 1, "upper", Trilu},
};

}  // namespace

std::span<const OpSpec> GenerateOps() { return kGenerateOps; }

Result<Tensor> Iota(const OpCall& call, int64_t count) {
  HEARTH_ASSIGN(Tensor y, call.New(ElementType::kInt64, {count}));
  if (y.data() != nullptr) std::iota(y.data<int64_t>(), y.data<int64_t>() + count, 0);
  return y;
}

}  // namespace hearth
