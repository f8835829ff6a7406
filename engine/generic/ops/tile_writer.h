// Turns tiles of sums into an operator's output, with the epilogue that its node describes.
//
//   HEARTH_ASSIGN(const TileWriter writer, TileWriter::Create(call, shape));
//   if (writer.has_elements()) { ... writer.Write(sums, pixel, pixels, channel, channels); ... }
//   return call.Give(writer.Output(call));
#pragma once

#include "engine/generic/ops/network_ops.h"
#include "engine/generic/ops/op_call.h"

// For an OpSpec.
#define HEARTH_EPILOGUE_INPUTS "A F? F? A? A? A?"
#define HEARTH_ROUNDING_ATTRIBUTES "y_range y_scale y_zero"
#define HEARTH_EPILOGUE_ATTRIBUTES                         \
  "addend_scale addend_zero adds_last alpha beta max min " \
  "curve=clip|leaky_relu|hard_sigmoid|hard_swish|sigmoid|silu|round " HEARTH_ROUNDING_ATTRIBUTES

namespace hearth {

// The sums of a tile, with the spare rows that a depthwise kernel needs.
struct alignas(kCacheLineBytes) TileSums {
  float* Row(int pixel) { return floats + ptrdiff_t{pixel} * kTileChannels; }

  float floats[(kTilePixels + kDepthwisePixels) * kTileChannels];
};

// From the attributes y_scale, y_zero and y_range.
Rounding OutputRounding(const NodeInfo& node);

// An attribute that holds a code.
int CodeAttribute(const NodeInfo& node, std::string_view name);

// The zero point of the operator's input. That input must be floats or, with `has_codes`, codes.
Result<int> InputZero(const OpCall& call, bool has_codes);

class TileWriter {
 public:
  // The last axis of `shape` has the channels.
  static Result<TileWriter> Create(const OpCall& call, Shape shape);

  bool has_elements() const { return has_elements_; }
  // Whether the sums are to be int32, which are written as they are.
  bool keeps_integers() const { return y_.type() == ElementType::kInt32; }

  // Any thread may call it. The rows of `sums` are `stride` floats apart.
  void Write(const float* sums, int64_t pixel, int pixels, int64_t channel, int channels,
             size_t stride = kTileChannels) const;
  // A float kernel can write by itself, with `epilogue` and `Tile` in place of Write.
  bool lets_kernels_write() const { return !rest_.table.present() && !keeps_integers(); }
  const Epilogue& epilogue() const { return rest_.epilogue; }
  EpilogueTile Tile(const float* sums, int64_t pixel, int pixels, int64_t channel, int channels,
                    size_t stride = kTileChannels) const;
  // Takes the elements of `x` as the sums of the whole output.
  void WriteAll(const OpCall& call, const Tensor& x) const;

  // Call once, after the writes.
  Result<Tensor> Output(const OpCall& call) const;

 private:
  // What follows the scale and the bias.
  struct Rest {
    Epilogue epilogue;
    Tensor addend, gains, table;
  };

  Status NewOutput(const OpCall& call, Shape shape);

  const NetworkKernels* kernels_;
  Tensor scale_, bias_;
  Rest rest_;
  // An addend of another shape must be broadcast, so the rest then takes a second pass.
  std::optional<Rest> deferred_;
  Tensor y_;
  bool has_elements_;
  int64_t channels_;
};

}  // namespace hearth
