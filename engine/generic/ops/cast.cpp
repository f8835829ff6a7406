// Changes of type.
#include <algorithm>

#include "engine/base/half.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

template <class From, class To, class Function>
void MapInto(const OpCall& call, const From* x, To* y, int64_t size, Function function) {
  call.ForRanges(size, 1, [=](int64_t first, int64_t end) {
    std::transform(x + first, x + end, y + first, function);
  });
}

Status Cast(OpCall& call) {
  HEARTH_ASSIGN(const ElementType type, call.Type("to", ElementType::kUndefined));
  return call.Give(CastTo(call, call.in(0), type));
}

Status CastLike(OpCall& call) { return call.Give(CastTo(call, call.in(0), call.in(1).type())); }

// Both attributes concern only 8-bit floats.
constexpr OpSpec kCastOps[] = {
    {"Cast", 6, "A", 1, "to! saturate round_mode=up|down|nearest", Cast},
    {"CastLike", 15, "A A~", 1, "saturate round_mode=up|down|nearest", CastLike},
};

}  // namespace

std::span<const OpSpec> CastOps() { return kCastOps; }

ElementType WideType(ElementType type) {
  return IsFloat(type) || type == ElementType::kUint64 ? HeldAs(type) : ElementType::kInt64;
}

Result<Tensor> Convert(const OpCall& call, const Tensor& x, ElementType type) {
  if (HeldAs(x.type()) == HeldAs(type)) return x.WithType(type);
  HEARTH_ASSIGN(Tensor y, call.New(type, x.shape()));
  if (y.data() == nullptr) return y;
  VisitHeld(x.type(), [&]<class From>(From) {
    if (type == ElementType::kBool) {
      return MapInto(call, x.data<From>(), y.data<uint8_t>(), y.size(),
                     [](From value) { return value != 0; });
    }
    VisitHeld(type, [&]<class To>(To) {
      MapInto(call, x.data<From>(), y.data<To>(), y.size(),
              [](From value) { return ConvertElement<To>(value); });
    });
  });
  return y;
}

Result<Tensor> CastTo(const OpCall& call, const Tensor& x, ElementType type) {
  HEARTH_ASSIGN(Tensor held, Convert(call, x, type));
  if (HeldAs(type) == type || x.type() == type) return held;
  HEARTH_ASSIGN(Tensor y, call.New(type, x.shape()));
  if (y.data() == nullptr) return y;
  if (IsFloat(type)) {
    MapInto(call, held.data<float>(), y.data<float>(), y.size(), [type](float value) {
      return type == ElementType::kFloat16 ? HalfToFloat(FloatToHalf(value))
                                           : BfloatToFloat(FloatToBfloat(value));
    });
  } else {
    const int sign = type == ElementType::kInt4 ? 8 : 0;
    MapInto(call, held.data<int8_t>(), y.data<int8_t>(), y.size(),
            [sign](int8_t value) { return ((value & 15) ^ sign) - sign; });
  }
  return y;
}

Result<Tensor> Filled(const OpCall& call, ElementType type, Shape shape, double value) {
  HEARTH_ASSIGN(Tensor y, call.New(type, std::move(shape)));
  if (y.data() == nullptr) return y;
  VisitHeld(type,
            [&]<class T>(T) { std::fill_n(y.data<T>(), y.size(), ConvertElement<T>(value)); });
  return y;
}

}  // namespace hearth
