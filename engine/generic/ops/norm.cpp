// Operators that scale a tensor by its own statistics, or by stored ones.
#include <cmath>
#include <numeric>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

std::vector<int> AxesFrom(int first, const Tensor& x) {
  std::vector<int> axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

struct Moments {
  Tensor mean;  // Only if centered.
  Tensor deviations;
  Tensor inverse;  // Of the deviations' root mean square.
};

Result<Tensor> InverseRoot(const OpCall& call, const Tensor& x, double epsilon) {
  return MapFloats(call, x, [=](double value) { return 1 / std::sqrt(value + epsilon); });
}

Result<Moments> Measure(const OpCall& call, const Tensor& x, const std::vector<int>& axes,
                        double epsilon, bool centered) {
  Moments moments{.deviations = x};
  if (centered) {
    HEARTH_ASSIGN(moments.mean, MeanOver(call, x, axes));
    HEARTH_ASSIGN(moments.deviations, Subtract(call, x, moments.mean));
  }
  HEARTH_ASSIGN(const Tensor squares, Multiply(call, moments.deviations, moments.deviations));
  HEARTH_ASSIGN(const Tensor variance, MeanOver(call, squares, axes));
  HEARTH_ASSIGN(moments.inverse, InverseRoot(call, variance, epsilon));
  return moments;
}

Result<Tensor> Affine(const OpCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  HEARTH_ASSIGN(const Tensor scaled, Multiply(call, x, weight));
  return AddBias(call, scaled, bias);
}

// `x` in the type that its statistics are computed in. Half floats are computed in float32.
Result<Tensor> Stashed(const OpCall& call, const Tensor& x) {
  HEARTH_ASSIGN(const ElementType type, call.Type("stash_type", ElementType::kFloat32));
  return type == ElementType::kFloat64 ? Convert(call, x, type) : x;
}

// Gives the mean and the inverse deviation as outputs 1 and 2, where they are wanted.
Status GiveNormalized(OpCall& call, const Tensor& input, const Tensor& weight, const Tensor& bias,
                      float default_epsilon, bool centered, size_t inverse_output) {
  HEARTH_ASSIGN(const Tensor x, Stashed(call, input));
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", -1), x.rank()));
  const float epsilon = call.node().Float("epsilon", default_epsilon);
  if (call.wants(1) || call.wants(2)) {
    HEARTH_ASSIGN(const Moments moments, Measure(call, x, AxesFrom(axis, x), epsilon, centered));
    HEARTH_ASSIGN(const ElementType type, call.Type("stash_type", ElementType::kFloat32));
    HEARTH_TRY(call.Give(centered ? Convert(call, moments.mean, type)
                                  : Filled(call, type, moments.inverse.shape(), 0),
                         1));
    HEARTH_TRY(call.Give(Convert(call, moments.inverse, type), inverse_output));
  }
  HEARTH_ASSIGN(const Tensor y, Normalize(call, x, axis, weight, bias, epsilon, centered));
  return call.Give(Convert(call, y, input.type()));
}

template <bool kCentered>
Status LayerNorm(OpCall& call) {
  return GiveNormalized(call, call.in(0), call.in(1), call.in(2), 1e-5f, kCentered,
                        kCentered ? 2 : 1);
}

// Inputs: x, skip, weight, the norm's bias if it is centered, and a bias for the sum.
template <bool kCentered>
Status SkipNorm(OpCall& call) {
  HEARTH_ASSIGN(const Tensor unbiased, Add(call, call.in(0), call.in(1)));
  HEARTH_ASSIGN(const Tensor sum, AddBias(call, unbiased, call.in(kCentered ? 4 : 3)));
  HEARTH_TRY(call.Give(sum, 3));
  return GiveNormalized(call, sum, call.in(2), kCentered ? call.in(3) : Tensor(), 1e-12f, kCentered,
                        2);
}

Status BatchNorm(OpCall& call) {
  const Tensor& given = call.in(0);
  const Tensor x = given.rank() == 1 ? given.WithShape({given.size(), 1}) : given;
  std::array<Tensor, 4> vectors;
  for (size_t index = 0; index < vectors.size(); ++index) {
    HEARTH_ASSIGN(vectors[index], AlongAxis(call.in(index + 1), x, 1));
  }
  const auto& [weight, bias, mean, variance] = vectors;
  HEARTH_ASSIGN(const Tensor inverse,
                InverseRoot(call, variance, call.node().Float("epsilon", 1e-5f)));
  HEARTH_ASSIGN(const Tensor factor, Multiply(call, inverse, weight));
  HEARTH_ASSIGN(const Tensor deviations, Subtract(call, x, mean));
  HEARTH_ASSIGN(const Tensor y, Affine(call, deviations, factor, bias));
  return call.Give(y.WithShape(given.shape()));
}

// An instance norm has a group for each channel.
Status GroupNorm(OpCall& call) {
  HEARTH_ASSIGN(const Tensor x, Stashed(call, call.in(0)));
  const int64_t groups = x.rank() < 2 ? 0 : call.node().Int("num_groups", x.dim(1));
  HEARTH_REQUIRE(groups > 0 && x.dim(1) > 0 && x.dim(1) % groups == 0, "{} groups do not fit {}",
                 groups, Describe(x.shape()));
  Tensor y = x.WithShape({x.dim(0), groups, Extent(x.shape(), 1) / groups});
  HEARTH_ASSIGN(const Tensor ones, Filled(call, x.type(), {y.dim(2)}, 1));
  HEARTH_ASSIGN(y, Normalize(call, y, 2, ones, {}, call.node().Float("epsilon", 1e-5f), true));
  // Opset 18 has a weight for each group, and opset 21 for each channel.
  if (call.in(1).size() != groups) y = y.WithShape(x.shape());
  HEARTH_ASSIGN(const Tensor weight, AlongAxis(call.in(1), y, 1));
  HEARTH_ASSIGN(const Tensor bias, AlongAxis(call.in(2), y, 1));
  HEARTH_ASSIGN(y, Affine(call, y, weight, bias));
  return call.Give(Convert(call, y.WithShape(x.shape()), call.in(0).type()));
}

Status LpNorm(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", -1), x.rank()));
  const bool squared = call.node().Int("p", 2) == 2;
  HEARTH_ASSIGN(const Tensor terms,
                MapFloats(call, x, [=](double v) { return squared ? v * v : std::abs(v); }));
  HEARTH_ASSIGN(const Tensor sums, SumOver(call, terms, {axis}));
  HEARTH_ASSIGN(const Tensor norms, MapFloats(call, sums, [=](double sum) {
                  return sum == 0 ? 1 : squared ? std::sqrt(sum) : sum;
                }));
  return call.Give(Divide(call, x, norms));
}

// Unlike the other norms, it adds its epsilon to the deviation, not to the variance.
Status MeanVarianceNorm(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(
      auto axes,
      CheckAxes(call.node().Has("axes") ? call.IntsOf("axes", 1) : Shape{0, 2, 3}, x.rank()));
  if (axes.empty()) axes = AxesFrom(0, x);
  HEARTH_ASSIGN(const Moments moments, Measure(call, x, axes, 0, true));
  const double epsilon = call.node().Float("epsilon", 1e-9f);
  HEARTH_ASSIGN(const Tensor divisor, MapFloats(call, moments.inverse, [=](double inverse) {
                  return 1 / inverse + epsilon;
                }));
  return call.Give(Divide(call, moments.deviations, divisor));
}

Status LocalResponseNorm(OpCall& call) {
  const Tensor& x = call.in(0);
  const NodeInfo& node = call.node();
  const int64_t size = node.Int("size", 0);
  HEARTH_REQUIRE(x.rank() >= 2 && size > 0, "a size of {} does not fit {}", size,
                 Describe(x.shape()));
  const double alpha = node.Float("alpha", 1e-4f) / static_cast<double>(size);
  const double bias = node.Float("bias", 1), beta = node.Float("beta", 0.75f);
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), x.shape()));
  const int64_t plane = Extent(x.shape(), 2), channels = x.dim(1);
  VisitFloat(x.type(), [&]<class T>(T) {
    call.ForRanges(
        call.dry() ? 0 : y.size(), 8 * std::min(size, channels), [&](int64_t at, int64_t end) {
          for (; at < end; ++at) {
            const int64_t channel = at / plane % channels;
            double sum = 0;
            for (int64_t other = -std::min(channel, (size - 1) / 2);
                 other <= std::min(channels - 1 - channel, size / 2); ++other) {
              sum += std::pow(x.data<T>()[at + other * plane], 2);
            }
            y.data<T>()[at] = static_cast<T>(x.data<T>()[at] / std::pow(bias + alpha * sum, beta));
          }
        });
  });
  return call.Give(y);
}

constexpr std::string_view kLayer = "axis epsilon stash_type=0|1|10|11|16";

constexpr OpSpec kNormOps[] = {
    {"BatchNormalization", 7, "F A A A A", 1, "epsilon momentum spatial=1 training_mode=0",
     BatchNorm},
    {"GroupNormalization", 18, "F F F", 1, "epsilon num_groups! stash_type=0|1|10|11|16",
     GroupNorm},
    {"InstanceNormalization", 6, "F F F", 1, "epsilon", GroupNorm},
    {"LRN", 1, "F", 1, "alpha beta bias size!", LocalResponseNorm},
    {"LayerNormalization", 1, "F F F?", 3, kLayer, LayerNorm<true>},
    {"LpNormalization", 1, "F", 1, "axis p=1|2", LpNorm},
    {"MeanVarianceNormalization", 9, "F", 1, "axes epsilon", MeanVarianceNorm},
    {"RMSNormalization", 23, "F A", 1, kLayer, LayerNorm<false>},
    // Not a standard operator, though ONNX Runtime has it in the default domain.
    {"SimplifiedLayerNormalization", 1, "F A", 2, kLayer, LayerNorm<false>},
    {"com.microsoft.SkipLayerNormalization", 1, "F F F F? F?", 4, "epsilon", SkipNorm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "F F F F?", 4, "epsilon",
     SkipNorm<false>},
};

}  // namespace

std::span<const OpSpec> NormOps() { return kNormOps; }

Result<Tensor> Normalize(const OpCall& call, const Tensor& x, int axis, const Tensor& weight,
                         const Tensor& bias, float epsilon, bool centered) {
  const int64_t size = Extent(x.shape(), axis);
  const auto fits_kernel = [&](const Tensor& vector) {
    return HeldAs(vector.type()) == ElementType::kFloat32 &&
           vector.shape() == Dimensions(x.shape(), axis);
  };
  if (HeldAs(x.type()) != ElementType::kFloat32 || size > INT32_MAX / 2 || !fits_kernel(weight) ||
      (bias.present() && !fits_kernel(bias))) {
    HEARTH_ASSIGN(const Moments moments, Measure(call, x, AxesFrom(axis, x), epsilon, centered));
    HEARTH_ASSIGN(const Tensor unit, Multiply(call, moments.deviations, moments.inverse));
    return Affine(call, unit, weight, bias);
  }
  HEARTH_ASSIGN(Tensor y, call.New(x.type(), x.shape()));
  if (y.data() == nullptr) return y;
  const Normalization norm{weight.data<float>(), bias.data<float>(), static_cast<int>(size),
                           epsilon, centered};
  call.ForRanges(y.size() / size, size, [&](int64_t first, int64_t end) {
    for (int64_t at = first * size; at < end * size; at += size) {
      call.kernels().normalize(norm, x.data<float>() + at, y.data<float>() + at);
    }
  });
  return y;
}

}  // namespace hearth
