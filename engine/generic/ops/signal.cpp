// The short-time Fourier transform, as a product with its basis.
#include <cmath>
#include <numbers>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// [sample, part of the sample, bin, part of the bin], where a part is real or imaginary. In
// doubles, so that a quiet bin is not lost beside a loud one.
Result<Tensor> Basis(const OpCall& call, int64_t length, int64_t parts, int64_t bins) {
  HEARTH_ASSIGN(Tensor basis, call.New(ElementType::kFloat64, {length * parts, 2 * bins}));
  double* out = basis.data<double>();
  for (int64_t row = 0; row < length * parts && out != nullptr; ++row) {
    call.YieldIfDue();
    const double weight = call.has(2) ? call.in(2).Number(row / parts) : 1;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double turns =
          static_cast<double>(row / parts * bin % length) / static_cast<double>(length);
      const double angle = std::numbers::pi * (static_cast<double>(row % parts) / 2 - 2 * turns);
      *out++ = weight * std::cos(angle);
      *out++ = weight * std::sin(angle);
    }
  }
  return basis;
}

Status Stft(OpCall& call) {
  Tensor x = call.in(0);
  if (x.rank() == 2) x = x.WithShape(Join(x.shape(), {1}));
  HEARTH_REQUIRE(x.rank() == 3 && (x.dim(2) == 1 || x.dim(2) == 2) && call.in(1).size() == 1,
                 "{} is not a signal, or its step is not a number", Describe(x.shape()));
  const int64_t samples = x.dim(1), parts = x.dim(2), step = call.in(1).Int();
  const int64_t length = call.has(2)              ? call.in(2).size()
                         : call.in(3).size() == 1 ? call.in(3).Int()
                                                  : samples;
  HEARTH_REQUIRE(step > 0 && length > 0 && length <= samples, "frames of {} every {} do not fit {}",
                 length, step, Describe(x.shape()));
  const int64_t bins = call.node().Int("onesided", 1) != 0 ? length / 2 + 1 : length;
  HEARTH_ASSIGN(const Tensor wide, Convert(call, x, ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor frames,
                Materialize(call, {x.dim(0), (samples - length) / step + 1, length * parts},
                            {wide, {samples * parts, std::min(step, samples) * parts, 1}}));
  HEARTH_ASSIGN(const Tensor basis, Basis(call, length, parts, bins));
  HEARTH_ASSIGN(const Tensor y, MatMul(call, frames, basis));
  return call.Give(Convert(call, y.WithShape({y.dim(0), y.dim(1), bins, 2}), x.type()));
}

constexpr OpSpec kSignalOps[] = {{"STFT", 17, "F I$ F? I?$", 1, "onesided", Stft}};

}  // namespace

std::span<const OpSpec> SignalOps() { return kSignalOps; }

}  // namespace hearth
