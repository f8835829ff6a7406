// Functions of two or more elements, with broadcasting. Integers wrap around.
#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

template <class T, class Out, class Function>
void CombineStretch(const Stretch& stretch, const Tensor& left, const Tensor& right,
                    const Tensor& out) {
  const T* a = left.data<T>() + stretch.at[0];
  const T* b = right.data<T>() + stretch.at[1];
  Out* y = out.data<Out>() + stretch.first;
  const int64_t count = stretch.count;
  const auto loop = [=](auto a_step, auto b_step) {
    for (int64_t i = 0; i < count; ++i) y[i] = Function{}(a[i * a_step], b[i * b_step]);
  };
  // With constant steps, the compiler can vectorize.
  if constexpr (std::is_same_v<T, float>) {
    constexpr std::true_type kOne;
    constexpr std::false_type kZero;
    if (stretch.step[0] == 1) return stretch.step[1] == 1 ? loop(kOne, kOne) : loop(kOne, kZero);
  }
  loop(stretch.step[0], stretch.step[1]);
}

using StretchFunction = void (*)(const Stretch&, const Tensor&, const Tensor&, const Tensor&);

Result<Tensor> CombineAs(const OpCall& call, const Tensor& a, const Tensor& b, bool compares,
                         StretchFunction function, const Tensor& into) {
  const ElementType wide = WideType(a.type());
  HEARTH_ASSIGN(const Shape shape, Broadcast(a.shape(), b.shape()));
  HEARTH_ASSIGN(const Tensor left, Convert(call, a, wide));
  HEARTH_ASSIGN(const Tensor right, Convert(call, b, wide));
  HEARTH_ASSIGN(const Tensor y,
                into.present() ? into : call.New(compares ? ElementType::kBool : wide, shape));
  if (y.data() != nullptr) {
    ForEachStretch(call, shape,
                   {BroadcastStrides(a.shape(), shape), BroadcastStrides(b.shape(), shape)},
                   [&](const Stretch& stretch) { function(stretch, left, right, y); });
  }
  return compares ? y : Convert(call, y, a.type());
}

// A function that returns bool gives a tensor of those. The result goes to `into`, if that is
// present.
template <class Function>
Result<Tensor> Combine(const OpCall& call, const Tensor& a, const Tensor& b,
                       const Tensor& into = {}) {
  constexpr bool kCompares = std::is_same_v<decltype(Function{}(0.0, 0.0)), bool>;
  return CombineAs(
      call, a, b, kCompares,
      VisitWide(a.type(),
                []<class T>(T) -> StretchFunction {
                  return CombineStretch<T, std::conditional_t<kCompares, uint8_t, T>, Function>;
                }),
      into);
}

template <class Function>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Operand = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    return static_cast<T>(Function{}(static_cast<Operand>(a), static_cast<Operand>(b)));
  }
};

template <class Function>
struct OnBits {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(Function{}(a, b));
    return a;
  }
};

template <bool kLeft>
struct Shift {
  template <class T>
  T operator()(T a, T by) const {
    const auto bits = static_cast<uint64_t>(by);
    if (kLeft) return bits >= 64 ? 0 : static_cast<T>(static_cast<uint64_t>(a) << bits);
    return bits >= 64 ? a >> 63 >> 1 : a >> bits;
  }
};

// The one divisor besides zero that can trap.
template <class T>
bool IsMinusOne(T value) {
  return std::is_same_v<T, int64_t> && value == static_cast<T>(-1);
}

struct Quotient {
  template <class T>
  T operator()(T a, T b) const {
    return IsMinusOne(b) ? Wrapping<std::minus<>>{}(T{}, a) : a / b;
  }
};

// The remainder has the sign of the dividend if `kTruncated`, and else that of the divisor.
template <bool kTruncated>
struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    T rest{};
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
    } else if (!IsMinusOne(b)) {
      rest = a % b;
    }
    return !kTruncated && rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  }
};

struct Power {
  template <class T>
  T operator()(T base, T exponent) const {
    if constexpr (std::is_floating_point_v<T>) {
      return exponent == 2 ? base * base : std::pow(base, exponent);
    } else {
      if (exponent < T{1}) return ConvertElement<T>(std::pow(base, exponent));
      uint64_t result = 1;
      for (uint64_t factor = base; exponent > 0; exponent /= 2, factor *= factor) {
        if (exponent % 2 == 1) result *= factor;
      }
      return static_cast<T>(result);
    }
  }
};

// NaN wins.
template <class Order>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const {
    return Order{}(b, a) || std::isnan(b) ? b : a;
  }
};

struct Leak {
  template <class T>
  T operator()(T x, T slope) const {
    return x > 0 ? x : Wrapping<std::multiplies<>>{}(x, slope);
  }
};

using Plus = Wrapping<std::plus<>>;
using Least = Extreme<std::less<>>;
using Greatest = Extreme<std::greater<>>;

template <class Function>
Result<Tensor> CombineInputs(const OpCall& call) {
  Tensor result = call.in(0);
  for (const Tensor& next : call.inputs().subspan(1)) {
    HEARTH_ASSIGN(result, Combine<Function>(call, result, next));
  }
  return result;
}

template <class Function>
Status Fold(OpCall& call) {
  return call.Give(CombineInputs<Function>(call));
}

template <class Function>
Status Arithmetic(OpCall& call) {
  const Tensor &a = call.in(0), &b = call.in(1);
  HEARTH_ASSIGN(const Shape shape, Broadcast(a.shape(), b.shape()));
  const bool is_float = a.type() == ElementType::kFloat32;
  return call.Give(
      Combine<Function>(call, a, b, is_float ? call.SpareInput(a.type(), shape) : Tensor()));
}

Status CheckDivisor(const Tensor& divisor) {
  if (IsFloat(divisor.type()) || divisor.shape_only()) return {};
  for (int64_t index = 0; index < divisor.size(); ++index) {
    HEARTH_REQUIRE(divisor.Int(index) != 0, "it divides an integer by zero");
  }
  return {};
}

Status Div(OpCall& call) { return call.Give(Divide(call, call.in(0), call.in(1))); }

Status Mod(OpCall& call) {
  HEARTH_TRY(CheckDivisor(call.in(1)));
  return call.node().Int("fmod", 0) != 0 ? Fold<Remainder<true>>(call)
                                         : Fold<Remainder<false>>(call);
}

Status Mean(OpCall& call) {
  HEARTH_ASSIGN(const Tensor sum, CombineInputs<Plus>(call));
  return call.Give(Divide(call, sum, Tensor::Of<int64_t>({}, {std::ssize(call.inputs())})));
}

Status Pow(OpCall& call) {
  const ElementType type = call.in(0).type();
  const bool fractional = !IsFloat(type) && IsFloat(call.in(1).type());
  HEARTH_ASSIGN(const Tensor base,
                Convert(call, call.in(0), fractional ? ElementType::kFloat64 : type));
  HEARTH_ASSIGN(const Tensor power, Combine<Power>(call, base, call.in(1)));
  return call.Give(Convert(call, power, type));
}

Status BitShift(OpCall& call) {
  return call.node().Text("direction", "") == "LEFT" ? Fold<OnBits<Shift<true>>>(call)
                                                     : Fold<OnBits<Shift<false>>>(call);
}

Status Clip(OpCall& call) {
  Tensor y = call.in(0);
  for (const size_t input : {1, 2}) {
    const std::string_view attribute = input == 1 ? "min" : "max";
    Tensor bound = call.in(input);
    if (call.node().Has(attribute))
      bound = Tensor::Of<float>({}, {call.node().Float(attribute, 0)});
    if (!bound.present()) continue;
    HEARTH_ASSIGN(bound, Reshape(bound, {}));
    HEARTH_ASSIGN(y,
                  input == 1 ? Combine<Greatest>(call, y, bound) : Combine<Least>(call, y, bound));
  }
  return call.Give(y);
}

Status Where(OpCall& call) { return call.Give(Select(call, call.in(0), call.in(1), call.in(2))); }

constexpr OpSpec kBinaryOps[] = {
    {"Add", 7, "N N", 1, "", Arithmetic<Plus>},
    {"And", 7, "B B", 1, "", Fold<OnBits<std::bit_and<>>>},
    {"BitShift", 11, "Z Z", 1, "direction!=LEFT|RIGHT", BitShift},
    {"BitwiseAnd", 18, "Z Z", 1, "", Fold<OnBits<std::bit_and<>>>},
    {"BitwiseOr", 18, "Z Z", 1, "", Fold<OnBits<std::bit_or<>>>},
    {"BitwiseXor", 18, "Z Z", 1, "", Fold<OnBits<std::bit_xor<>>>},
    {"Clip", 6, "N N? N?", 1, "min max", Clip},
    {"Div", 7, "N N", 1, "", Div},
    {"Equal", 7, "T T", 1, "", Fold<std::equal_to<>>},
    {"Greater", 7, "N N", 1, "", Fold<std::greater<>>},
    {"GreaterOrEqual", 12, "N N", 1, "", Fold<std::greater_equal<>>},
    {"Less", 7, "N N", 1, "", Fold<std::less<>>},
    {"LessOrEqual", 12, "N N", 1, "", Fold<std::less_equal<>>},
    {"Max", 6, "N*", 1, "", Fold<Greatest>},
    {"Mean", 6, "F*", 1, "", Mean},
    {"Min", 6, "N*", 1, "", Fold<Least>},
    {"Mod", 10, "N N", 1, "fmod", Mod},
    {"Mul", 7, "N N", 1, "", Arithmetic<Wrapping<std::multiplies<>>>},
    {"Or", 7, "B B", 1, "", Fold<OnBits<std::bit_or<>>>},
    {"PRelu", 7, "N N", 1, "", Fold<Leak>},
    {"Pow", 7, "N A", 1, "", Pow},
    {"Sub", 7, "N N", 1, "", Arithmetic<Wrapping<std::minus<>>>},
    {"Sum", 6, "F*", 1, "", Fold<Plus>},
    {"Where", 9, "B T T", 1, "", Where},
    {"Xor", 7, "B B", 1, "", Fold<OnBits<std::bit_xor<>>>},
};

}  // namespace

std::span<const OpSpec> BinaryOps() { return kBinaryOps; }

Result<Tensor> Add(const OpCall& call, const Tensor& a, const Tensor& b) {
  return Combine<Plus>(call, a, b);
}

Result<Tensor> Subtract(const OpCall& call, const Tensor& a, const Tensor& b) {
  return Combine<Wrapping<std::minus<>>>(call, a, b);
}

Result<Tensor> Multiply(const OpCall& call, const Tensor& a, const Tensor& b) {
  return Combine<Wrapping<std::multiplies<>>>(call, a, b);
}

Result<Tensor> Divide(const OpCall& call, const Tensor& a, const Tensor& b) {
  if (!IsFloat(a.type())) HEARTH_TRY(CheckDivisor(b));
  return Combine<Quotient>(call, a, b);
}

Result<Tensor> Scale(const OpCall& call, const Tensor& x, float factor) {
  if (factor == 1) return x;
  if (IsFloat(x.type())) return Multiply(call, x, Tensor::Of<float>({}, {factor}));
  return MapFloats(call, x, [=](double value) { return value * factor; });
}

Result<Tensor> AddBias(const OpCall& call, const Tensor& x, const Tensor& bias) {
  return bias.present() ? Add(call, x, bias) : x;
}

Result<Tensor> Select(const OpCall& call, const Tensor& condition, const Tensor& a,
                      const Tensor& b) {
  HEARTH_ASSIGN(const Shape choices, Broadcast(a.shape(), b.shape()));
  HEARTH_ASSIGN(const Shape shape, Broadcast(condition.shape(), choices));
  HEARTH_ASSIGN(Tensor y, call.New(a.type(), shape));
  if (y.data() == nullptr) return y;
  const auto strides = [&](const Tensor& x) { return BroadcastStrides(x.shape(), shape); };
  VisitWidth(y, [&]<class T>(T) {
    ForEachStretch(call, shape, {strides(condition), strides(a), strides(b)}, [&](Stretch stretch) {
      const uint8_t* chosen = condition.data<uint8_t>() + stretch.at[0];
      const T* yes = a.data<T>() + stretch.at[1];
      const T* no = b.data<T>() + stretch.at[2];
      T* out = y.data<T>() + stretch.first;
      for (int64_t i = 0; i < stretch.count; ++i) {
        out[i] =
            chosen[i * stretch.step[0]] != 0 ? yes[i * stretch.step[1]] : no[i * stretch.step[2]];
      }
    });
  });
  return y;
}

}  // namespace hearth
