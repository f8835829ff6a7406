// The weights around a Fourier transform: windows before it, and mel filters after it.
#include <cmath>
#include <numbers>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

Status GiveAsNamed(OpCall& call, const Tensor& doubles) {
  HEARTH_ASSIGN(const ElementType type, call.Type("output_datatype", ElementType::kFloat32));
  return call.Give(Convert(call, doubles, type));
}

// a0 - a1 cos(x) + a2 cos(2x), over one period of x.
Status CosineWindow(OpCall& call, double a0, double a1, double a2) {
  HEARTH_TRY(Reshape(call.in(0), {}));
  HEARTH_ASSIGN(const Tensor steps, Iota(call, call.in(0).Int()));
  const auto period =
      static_cast<double>(steps.size() - (call.node().Int("periodic", 1) != 0 ? 0 : 1));
  HEARTH_ASSIGN(const Tensor doubles, Convert(call, steps, ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor window, MapFloats(call, doubles, [=](double step) {
                  const double angle = 2 * std::numbers::pi * step / period;
                  return a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
                }));
  return GiveAsNamed(call, window);
}

Status HannWindow(OpCall& call) { return CosineWindow(call, 0.5, 0.5, 0); }
Status BlackmanWindow(OpCall& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }

Status HammingWindow(OpCall& call) {
  const NodeInfo& node = call.node();
  const float alpha = node.opset < 29 ? 25.0f / 46 : 0.54f;
  return CosineWindow(call, node.Float("alpha", alpha), node.Float("beta", 1 - alpha), 0);
}

// Triangles whose corners are evenly spaced in mels, and rounded down to whole frequency bins.
Status MelWeightMatrix(OpCall& call) {
  for (const Tensor& input : call.inputs()) HEARTH_TRY(Reshape(input, {}));
  const int64_t bands = call.in(0).Int(), length = call.in(1).Int(), bins = length / 2 + 1;
  const double rate = call.in(2).Number(), lowest = call.in(3).Number();
  const double highest = call.in(4).Number();
  HEARTH_REQUIRE(length > 0 && rate > 0 && lowest >= 0 && lowest <= highest,
                 "its length and rate must be positive, and its edges in order from 0");
  HEARTH_ASSIGN(const Tensor y, Filled(call, ElementType::kFloat64, {bins, bands}, 0));
  // The mel scale's constant factor cancels.
  const double first = std::log1p(lowest / 700), last = std::log1p(highest / 700);
  const auto corner = [&](int64_t index) {
    const double share = static_cast<double>(index) / static_cast<double>(bands + 2);
    const double hertz = 700 * std::expm1(first + share * (last - first));
    return ConvertElement<int64_t>((static_cast<double>(length) + 1) * hertz / rate);
  };
  HEARTH_REQUIRE(corner(bands + 1) <= bins && corner(bands) < bins,
                 "its upper edge, {} Hz, is past half of the sample rate", highest);
  for (int64_t band = 0; band < bands && !call.dry(); ++band) {
    const int64_t left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    for (int64_t bin = left; bin < std::max(right, peak + 1); ++bin) {
      const int64_t foot = bin < peak ? left : right;
      y.data<double>()[bin * bands + band] =
          bin == peak ? 1 : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
  return GiveAsNamed(call, y);
}

constexpr OpSpec kSpectrogramOps[] = {
    {"BlackmanWindow", 17, "I$", 1, "output_datatype periodic", BlackmanWindow},
    {"HammingWindow", 17, "I$", 1, "alpha beta output_datatype periodic", HammingWindow},
    {"HannWindow", 17, "I$", 1, "output_datatype periodic", HannWindow},
    {"MelWeightMatrix", 17, "I$ I$ I$ F$ F$", 1, "output_datatype", MelWeightMatrix},
};

}  // namespace

std::span<const OpSpec> SpectrogramOps() { return kSpectrogramOps; }

}  // namespace hearth
