// Functions of one element.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// `function` takes any wide type. Its result is stored as `x`'s type, or as a bool.
template <class Function>
Status MapNumbers(OpCall& call, Function function) {
  const Tensor& x = call.in(0);
  constexpr bool kTest = std::is_same_v<decltype(function(0.0)), bool>;
  HEARTH_ASSIGN(const Tensor wide, Convert(call, x, WideType(x.type())));
  HEARTH_ASSIGN(const Tensor y, call.New(kTest ? ElementType::kBool : wide.type(), x.shape()));
  if (y.data() != nullptr) {
    VisitWide(x.type(), [&]<class T>(T) {
      call.ForRanges(y.size(), 1, [&](int64_t first, int64_t end) {
        std::transform(wide.data<T>() + first, wide.data<T>() + end,
                       y.data<std::conditional_t<kTest, uint8_t, T>>() + first, function);
      });
    });
  }
  return call.Give(kTest ? y : Convert(call, y, x.type()));
}

template <class T>
T Negate(T x) {
  if constexpr (std::is_floating_point_v<T>) return -x;
  return static_cast<T>(0 - static_cast<uint64_t>(x));
}

Status Abs(OpCall& call) {
  return MapNumbers(call, []<class T>(T x) -> T { return x > 0 ? x : x == 0 ? 0 : Negate(x); });
}

Status Neg(OpCall& call) {
  return MapNumbers(call, [](auto x) { return Negate(x); });
}

Status Sign(OpCall& call) {
  return MapNumbers(call, []<class T>(T x) -> T { return x > 0 ? 1 : x < T{} ? -1 : x; });
}

Status Relu(OpCall& call) {
  return MapNumbers(call, []<class T>(T x) { return std::max(x, T{}); });
}

Status LeakyRelu(OpCall& call) {
  const float alpha = call.node().Float("alpha", 0.01f);
  return MapNumbers(call, [alpha]<class T>(T x) { return static_cast<T>(x > 0 ? x : alpha * x); });
}

Status Not(OpCall& call) {
  return MapNumbers(call, [](auto x) { return x == 0; });
}

Status BitwiseNot(OpCall& call) {
  return MapNumbers(call,
                    []<class T>(T x) { return static_cast<T>(~ConvertElement<uint64_t>(x)); });
}

Status IsNan(OpCall& call) {
  return MapNumbers(call, [](auto x) { return std::isnan(x); });
}

Status IsInf(OpCall& call) {
  const bool positive = call.node().Int("detect_positive", 1) != 0;
  const bool negative = call.node().Int("detect_negative", 1) != 0;
  return MapNumbers(call, [=](auto x) { return std::isinf(x) && (x > 0 ? positive : negative); });
}

Status GiveMapped(OpCall& call, FunctionRef<double(double)> function) {
  return call.Give(MapFloats(call, call.in(0), function));
}

template <double (*kFunction)(double)>
Status Math(OpCall& call) {
  return GiveMapped(call, [](double x) { return kFunction(x); });
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Reciprocal(double x) { return 1 / x; }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Softsign(double x) { return x / (1 + std::abs(x)); }
double Mish(double x) { return x * std::tanh(Softplus(x)); }
double HardSwish(double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }

double ActivateExactly(Activation function, double x) {
  switch (function) {
    case Activation::kSilu: return x * Logistic(x);
    case Activation::kGelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::kGeluTanh:
      return x * Logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case Activation::kRelu: return std::max(x, 0.0);
    case Activation::kSigmoid: return Logistic(x);
    case Activation::kExp: return std::exp(x);
    case Activation::kSoftplus: return Softplus(x);
    case Activation::kAbs: return std::abs(x);
    case Activation::kSqrt: return std::sqrt(x);
    case Activation::kReciprocal: return 1 / x;
    case Activation::kLog: return std::log(x);
    case Activation::kTanh: break;
  }
  return std::tanh(x);
}

// The contrib operators take a bias as their second input.
template <Activation kFunction>
Status Activated(OpCall& call) {
  const Tensor spare = call.SpareInput(call.in(0).type(), call.in(0).shape());
  HEARTH_ASSIGN(const Tensor x, AddBias(call, call.in(0), call.in(1)));
  return call.Give(Activate(call, x, kFunction, spare.shape() == x.shape() ? spare : Tensor()));
}

Status Gelu(OpCall& call) {
  return call.node().Text("approximate", "none") == "none" ? Activated<Activation::kGelu>(call)
                                                           : Activated<Activation::kGeluTanh>(call);
}

// x * sigmoid(alpha * x)
Status Swish(OpCall& call) {
  const float alpha =
      call.node().Float("alpha", call.node().op.ends_with("QuickGelu") ? 1.702f : 1);
  if (alpha == 1) return Activated<Activation::kSilu>(call);
  HEARTH_ASSIGN(const Tensor scaled, Scale(call, call.in(0), alpha));
  HEARTH_ASSIGN(const Tensor gate, Activate(call, scaled, Activation::kSigmoid));
  return call.Give(Multiply(call, call.in(0), gate));
}

// The activation of the first input gates the second.
template <Status (*kActivate)(OpCall&)>
Status Gated(OpCall& call) {
  HEARTH_REQUIRE(call.in(0).shape() == call.in(1).shape(), "its gate {} does not fit {}",
                 Describe(call.in(0).shape()), Describe(call.in(1).shape()));
  const Tensor input = call.in(0);
  OpCall gate = call.With({&input, 1});
  HEARTH_TRY(kActivate(gate));
  return call.Give(Multiply(call, gate.TakeOutputs()[0], call.in(1)));
}

Status Elu(OpCall& call) {
  const double alpha = call.node().Float("alpha", 1);
  return GiveMapped(call, [=](double x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

Status Selu(OpCall& call) {
  const double alpha = call.node().Float("alpha", 1.67326319f);
  const double gamma = call.node().Float("gamma", 1.05070102f);
  return GiveMapped(call, [=](double x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

Status Celu(OpCall& call) {
  const double alpha = call.node().Float("alpha", 1);
  return GiveMapped(call, [=](double x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

Status HardSigmoid(OpCall& call) {
  const double alpha = call.node().Float("alpha", 0.2f);
  const double beta = call.node().Float("beta", 0.5f);
  return GiveMapped(call, [=](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); });
}

Status ThresholdedRelu(OpCall& call) {
  const double alpha = call.node().Float("alpha", 1);
  return GiveMapped(call, [=](double x) { return x > alpha ? x : 0; });
}

Status Shrink(OpCall& call) {
  const double bias = call.node().Float("bias", 0);
  const double bound = call.node().Float("lambd", 0.5f);
  return GiveMapped(call, [=](double x) {
    return x < -bound ? x + bias : x > bound ? x - bias : 0;
  });
}

constexpr OpSpec kUnaryOps[] = {
    {"Abs", 6, "N", 1, "", Abs},
    {"Acos", 7, "F", 1, "", Math<std::acos>},
    {"Acosh", 9, "F", 1, "", Math<std::acosh>},
    {"Asin", 7, "F", 1, "", Math<std::asin>},
    {"Asinh", 9, "F", 1, "", Math<std::asinh>},
    {"Atan", 7, "F", 1, "", Math<std::atan>},
    {"Atanh", 9, "F", 1, "", Math<std::atanh>},
    {"BitwiseNot", 18, "Z", 1, "", BitwiseNot},
    {"Ceil", 6, "F", 1, "", Math<std::ceil>},
    {"Celu", 12, "F", 1, "alpha", Celu},
    {"Cos", 7, "F", 1, "", Math<std::cos>},
    {"Cosh", 9, "F", 1, "", Math<std::cosh>},
    {"Elu", 6, "F", 1, "alpha", Elu},
    {"Erf", 9, "N", 1, "", Math<std::erf>},
    {"Exp", 6, "F", 1, "", Math<std::exp>},
    {"Expm1", 29, "F", 1, "", Math<std::expm1>},
    {"Floor", 6, "F", 1, "", Math<std::floor>},
    {"GeGLU", 29, "F F", 1, "approximate=none|tanh", Gated<Gelu>},
    {"Gelu", 20, "F", 1, "approximate=none|tanh", Gelu},
    {"HardSigmoid", 6, "F", 1, "alpha beta", HardSigmoid},
    {"HardSwish", 14, "F", 1, "", Math<HardSwish>},
    {"IsInf", 10, "F", 1, "detect_negative detect_positive", IsInf},
    {"IsNaN", 9, "F", 1, "", IsNan},
    {"LeakyRelu", 6, "F", 1, "alpha", LeakyRelu},
    {"Log", 6, "F", 1, "", Math<std::log>},
    {"Log1p", 29, "F", 1, "", Math<std::log1p>},
    {"Mish", 18, "F", 1, "", Math<Mish>},
    {"Neg", 6, "N", 1, "", Neg},
    {"Not", 1, "B", 1, "", Not},
    {"Reciprocal", 6, "F", 1, "", Math<Reciprocal>},
    {"Relu", 6, "N", 1, "", Relu},
    {"Round", 11, "F", 1, "", Math<std::nearbyint>},
    {"Selu", 6, "F", 1, "alpha gamma", Selu},
    {"Shrink", 9, "N", 1, "bias lambd", Shrink},
    {"Sigmoid", 6, "F", 1, "", Activated<Activation::kSigmoid>},
    {"Sign", 9, "N", 1, "", Sign},
    {"Sin", 7, "F", 1, "", Math<std::sin>},
    {"Sinh", 9, "F", 1, "", Math<std::sinh>},
    {"Softplus", 1, "F", 1, "", Math<Softplus>},
    {"Softsign", 1, "F", 1, "", Math<Softsign>},
    {"Sqrt", 6, "F", 1, "", Math<std::sqrt>},
    {"SwiGLU", 28, "F F", 1, "alpha", Gated<Swish>},
    {"Swish", 24, "F", 1, "alpha", Swish},
    {"Tan", 7, "F", 1, "", Math<std::tan>},
    {"Tanh", 6, "F", 1, "", Activated<Activation::kTanh>},
    {"ThresholdedRelu", 10, "F", 1, "alpha", ThresholdedRelu},
    {"com.microsoft.BiasGelu", 1, "F F", 1, "", Activated<Activation::kGelu>},
    {"com.microsoft.FastGelu", 1, "F F?", 1, "", Activated<Activation::kGeluTanh>},
    {"com.microsoft.Gelu", 1, "F", 1, "", Activated<Activation::kGelu>},
    {"com.microsoft.QuickGelu", 1, "F", 1, "alpha", Swish},
};

}  // namespace

std::span<const OpSpec> UnaryOps() { return kUnaryOps; }

Result<Tensor> MapFloats(const OpCall& call, const Tensor& x,
                         FunctionRef<double(double)> function) {
  // What a call into libm costs, against a copy.
  constexpr int kCost = 16;
  HEARTH_ASSIGN(const Tensor floats,
                Convert(call, x, IsFloat(x.type()) ? x.type() : ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor y, call.New(floats.type(), x.shape()));
  if (y.data() != nullptr) {
    VisitFloat(y.type(), [&]<class T>(T) {
      call.ForRanges(y.size(), kCost, [&](int64_t first, int64_t end) {
        std::transform(floats.data<T>() + first, floats.data<T>() + end, y.data<T>() + first,
                       function);
      });
    });
  }
  return Convert(call, y, x.type());
}

Result<Tensor> Activate(const OpCall& call, const Tensor& x, Activation function,
                        const Tensor& into) {
  if (HeldAs(x.type()) != ElementType::kFloat32) {
    return MapFloats(call, x, [=](double value) { return ActivateExactly(function, value); });
  }
  HEARTH_ASSIGN(Tensor y, into.present() ? into : call.New(x.type(), x.shape()));
  if (y.data() == nullptr) return y;
  call.ForRanges(y.size(), 2, [&](int64_t first, int64_t end) {
    call.kernels().activate(function, x.data<float>() + first, nullptr,
                            static_cast<int>(end - first), y.data<float>() + first);
  });
  return y;
}

}  // namespace hearth
