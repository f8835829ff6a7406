#include "engine/generic/ops/tile_writer.h"

#include <algorithm>
#include <cstring>

#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

bool HoldsFloats(const Tensor& x) { return HeldAs(x.type()) == ElementType::kFloat32; }

int AsCode(int64_t value) { return static_cast<int>(std::clamp<int64_t>(value, 0, 255)); }

// One pass over the attributes costs a fraction of a search for each, which a small node notices.
Epilogue ReadEpilogue(const NodeInfo& node) {
  Epilogue epilogue;
  for (const auto& [key, value] : node.attributes) {
    const std::string_view name = key;
    const auto* floats = std::get_if<std::vector<float>>(&value);
    const float number = floats != nullptr && !floats->empty() ? floats->front() : 0;
    if (name == "alpha") epilogue.alpha = number;
    if (name == "beta") epilogue.beta = number;
    if (name == "min") epilogue.min = number;
    if (name == "max") epilogue.max = number;
    if (name == "adds_last") epilogue.adds_last = node.Int(name, 0) != 0;
    if (name == "curve") {
      epilogue.curve = static_cast<Curve>(
          std::ranges::find(kCurveNames, node.Text(name, kCurveNames[0])) - kCurveNames);
    }
    if (name == "addend_scale") {
      epilogue.adds_codes = true;
      epilogue.addend = {number, CodeAttribute(node, "addend_zero")};
    }
    if (name == "y_scale") {
      epilogue.gives_codes = true;
      epilogue.out = OutputRounding(node);
    }
  }
  return epilogue;
}

}  // namespace

int CodeAttribute(const NodeInfo& node, std::string_view name) { return AsCode(node.Int(name, 0)); }

Rounding OutputRounding(const NodeInfo& node) {
  const auto range = node.Ints("y_range");
  return {node.Float("y_scale", 1), CodeAttribute(node, "y_zero"),
          range.empty() ? 0 : AsCode(range.front()), range.empty() ? 255 : AsCode(range.back())};
}

Result<int> InputZero(const OpCall& call, bool has_codes) {
  const Tensor& x = call.in(network_input::kX);
  if (has_codes ? x.type() != ElementType::kUint8 : !HoldsFloats(x))
    return Fail(ErrorCode::kUnsupported, "it does not take {}", Name(x.type()));
  const Tensor& zero = call.in(network_input::kZero);
  if (!has_codes || !zero.present()) return 0;
  HEARTH_REQUIRE(zero.size() == 1 && zero.type() == x.type(), "its zero point is {}",
                 Describe(zero));
  return call.dry() ? 0 : *zero.data<uint8_t>();
}

Result<TileWriter> TileWriter::Create(const OpCall& call, Shape shape) {
  TileWriter writer;
  writer.kernels_ = &call.kernels().networks;
  // Each element of an addend is read just before that of the output is written, so they may be
  // one.
  if (call.has(network_input::kAddend)) {
    writer.y_ = call.With(call.inputs().subspan(network_input::kAddend, 1))
                    .SpareInput(call.in(network_input::kAddend).type(), shape);
  }
  const Tensor& scale = writer.scale_ = call.in(network_input::kScale);
  const Tensor& bias = writer.bias_ = call.in(network_input::kBias);
  const int64_t channels = shape.empty() ? 1 : shape.back();
  HEARTH_REQUIRE((!scale.present() ||
                  (HoldsFloats(scale) && (scale.size() == 1 || scale.size() == channels))) &&
                     (!bias.present() || (HoldsFloats(bias) && bias.size() == channels)),
                 "its scale or bias does not fit {} channels", channels);
  const auto& [epilogue, addend, gains, table] =
      writer.rest_ = {ReadEpilogue(call.node()), call.in(network_input::kAddend),
                      call.in(network_input::kGains), call.in(network_input::kTable)};
  HEARTH_REQUIRE(!addend.present() || (epilogue.adds_codes ? addend.type() == ElementType::kUint8
                                                           : HoldsFloats(addend)),
                 "it cannot add {}", Describe(addend));
  HEARTH_REQUIRE(
      !gains.present() || (HoldsFloats(gains) && gains.size() == channels && channels > 1),
      "its gains do not fit {} channels", channels);
  HEARTH_REQUIRE(!table.present() || (epilogue.gives_codes && table.size() == 256 &&
                                      table.type() == ElementType::kUint8),
                 "its table does not fit");
  if (addend.present() && addend.shape() != shape)
    writer.deferred_ = std::exchange(writer.rest_, {});
  HEARTH_TRY(writer.NewOutput(call, std::move(shape)));
  return writer;
}

Status TileWriter::NewOutput(const OpCall& call, Shape shape) {
  const bool keeps_integers = call.node().Int("keeps_integers", 0) != 0;
  HEARTH_REQUIRE(!keeps_integers || !deferred_, "it adds to integer sums");
  const Tensor& x = call.in(network_input::kX);
  const ElementType type = keeps_integers               ? ElementType::kInt32
                           : rest_.epilogue.gives_codes ? ElementType::kUint8
                           : HoldsFloats(x)             ? x.type()
                                                        : ElementType::kFloat32;
  channels_ = shape.empty() ? 1 : shape.back();
  has_elements_ = !call.dry() && ElementCount(shape) != 0;
  if (y_.type() == type) return {};
  HEARTH_ASSIGN(y_, call.New(type, std::move(shape)));
  return {};
}

EpilogueTile TileWriter::Tile(const float* sums, int64_t pixel, int pixels, int64_t channel,
                              int channels, size_t stride) const {
  const auto element = [at = pixel * channels_ + channel](const Tensor& tensor, bool has_codes) {
    return tensor.present() ? tensor.data() + at * (has_codes ? 1 : 4) : nullptr;
  };
  return {.sums = sums,
          .sums_stride = stride,
          .pixels = pixels,
          .channels = channels,
          .scales = scale_.size() > 1 ? scale_.data<float>() + channel : nullptr,
          .scale = scale_.present() ? *scale_.data<float>() : 1,
          .bias = bias_.present() ? bias_.data<float>() + channel : nullptr,
          .addend = element(rest_.addend, epilogue().adds_codes),
          .out = element(y_, epilogue().gives_codes),
          .stride = static_cast<size_t>(channels_),
          .gains = rest_.gains.present() ? rest_.gains.data<float>() + channel : nullptr};
}

void TileWriter::Write(const float* sums, int64_t pixel, int pixels, int64_t channel, int channels,
                       size_t stride) const {
  if (keeps_integers()) {
    for (int row = 0; row < pixels; ++row) {
      std::memcpy(y_.data<int32_t>() + (pixel + row) * channels_ + channel, sums + row * stride,
                  channels * sizeof(int32_t));
    }
    return;
  }
  const EpilogueTile tile = Tile(sums, pixel, pixels, channel, channels, stride);
  kernels_->finish(epilogue(), tile);
  if (!rest_.table.present()) return;
  auto* codes = static_cast<uint8_t*>(tile.out);
  const bool is_contiguous = channels == channels_;
  kernels_->look_up(rest_.table.data<uint8_t>(), codes, is_contiguous ? 1 : pixels,
                    is_contiguous ? pixels * channels_ : channels, channels_, codes);
}

void TileWriter::WriteAll(const OpCall& call, const Tensor& x) const {
  if (!has_elements()) return;
  if (scale_.size() <= 1 && !bias_.present() && !rest_.gains.present()) {
    return call.ForRanges(x.size(), 1, [&](int64_t first, int64_t end) {
      Write(x.data<float>() + first, 0, 1, first, static_cast<int>(end - first));
    });
  }
  // Few enough floats that a tile stays in the L1 cache while its columns are written.
  constexpr int64_t kTileFloats = int64_t{kTilePixels} * kTileChannels;
  const int64_t rows = CeilDiv(kTileFloats, channels_);
  call.ForRanges(x.size() / channels_, channels_, [&](int64_t first, int64_t end) {
    for (; first < end; first += rows) {
      for (int64_t channel = 0; channel < channels_; channel += kTileFloats) {
        Write(x.data<float>() + first * channels_ + channel, first,
              static_cast<int>(std::min(rows, end - first)), channel,
              static_cast<int>(std::min(kTileFloats, channels_ - channel)), channels_);
      }
    }
  });
}

Result<Tensor> TileWriter::Output(const OpCall& call) const {
  if (!deferred_) return y_;
  TileWriter second;
  second.kernels_ = kernels_;
  second.rest_ = *deferred_;
  HEARTH_ASSIGN(const Shape shape, Broadcast(y_.shape(), deferred_->addend.shape()));
  HEARTH_ASSIGN(const Tensor sums, Expand(call, y_, shape));
  HEARTH_ASSIGN(second.rest_.addend, Expand(call, deferred_->addend, shape));
  HEARTH_TRY(second.NewOutput(call, shape));
  second.WriteAll(call, sums);
  return second.y_;
}

}  // namespace hearth
