// The kernels of convolutional and 8-bit networks. They work on pixels whose channels lie side by
// side, as floats or as *codes*: unsigned bytes that stand for (code - zero) * scale.
//
// A convolution or an average first leaves a tile of float sums in the L1 cache, with a row of
// kTileChannels for each pixel. `finish` then applies an Epilogue, and writes the output.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/kernels/panel_layout.h"

namespace hearth {

inline constexpr int kTilePixels = 64;
inline constexpr int kTileChannels = 4 * kPanelRows;

// A step of a product takes one float or four codes from each pixel, and a cache line from each
// panel of weights: [output][float], or [output][4 signed bytes].
inline constexpr int kStepBytes = 4;
inline constexpr int kPanelStepBytes = kPanelRows * kStepBytes;
// The weights of this many steps stay in the nearest caches while every pixel is multiplied.
inline constexpr int kMostRunSteps = 192;

struct Epilogue;
struct EpilogueTile;

// Consecutive steps of a patch, the part of the input that one output pixel reads.
struct PatchRun {
  int64_t offset;  // In bytes, from the start of the patch.
  int steps;
};

// sums[pixel][output] = the sum of (patch - zero) * (weight - weight_zero)
struct PatchTile {
  const std::byte* panels;  // [panel][step][kPanelStepBytes]
  int64_t steps;            // Of all runs together.
  int outputs;
  std::span<const PatchRun> runs;
  const std::byte* const* patches;
  int pixels;
  float* sums;
  // Only for floats. If set, the kernel also finishes the tile, where it can straight from its
  // registers.
  const Epilogue* epilogue = nullptr;
  const EpilogueTile* output = nullptr;

  // Only for codes. Both arrays cover whole panels.
  int zero = 0;
  const int32_t* weight_sums = nullptr;
  const int32_t* weight_zeros = nullptr;  // Null if all are 0.
  bool keeps_integers = false;            // `sums` gets the exact int32 sums in place of floats.
};

// A depthwise kernel writes this many pixels at a time, so `sums` needs as many spare rows.
inline constexpr int kDepthwisePixels = 8;

// Some pixels of one output row of a depthwise convolution. Columns outside the image add nothing.
struct DepthwiseRow {
  const void* x;        // Column 0 of the first image row that the kernel covers.
  const void* weights;  // [row][tap][channel], from that row on: floats, or int16 for codes.
  int64_t rows;         // How many of the kernel's rows are inside the image.
  int64_t row_stride;   // In elements of `x`.
  int64_t width;
  int64_t first_column;  // May be negative.
  int64_t taps, stride, dilation;
  int64_t pixel_stride;  // Of `x` and of `weights`: all their channels.
  int channels;
  int pixels;
  int zero;
  float* sums;
  // Only for floats, and as in PatchTile. `output` starts at the row's first pixel.
  const Epilogue* epilogue = nullptr;
  const EpilogueTile* output = nullptr;
};

// Winograd's F(2x2, 3x3) turns 4x4 input pixels into 16 points, multiplies each point by its own
// matrix, and turns the products into 2x2 output pixels.
inline constexpr int kWinogradPoints = 16;

// A rectangle of pixels to pool.
struct PoolWindow {
  const void* x;
  int64_t rows, columns;
  int64_t row_stride, column_stride;  // In elements.
  int channels;
  int zero;
};

// code = clamp(round(x / scale) + zero, lowest, highest), with ties to even. Only its low byte is
// stored, so the range may be a signed byte's.
struct Rounding {
  float scale = 1;
  int zero = 0;
  int lowest = 0;
  int highest = 255;
};

// As ONNX's operators of these names. kRound is alpha * clamp(round(x / alpha), min, max).
enum class Curve { kNone, kClip, kLeakyRelu, kHardSigmoid, kHardSwish, kSigmoid, kSilu, kRound };

// out = curve(sum * scale + bias + addend), or with `adds_last`, curve(sum * scale + bias) + addend
struct Epilogue {
  Curve curve = Curve::kNone;
  float alpha = 0, beta = 0, min = 0, max = 0;
  bool adds_last = false;
  bool adds_codes = false;
  Rounding addend;
  bool gives_codes = false;
  Rounding out;
};

struct EpilogueTile {
  const float* sums;
  size_t sums_stride;
  int pixels;
  int channels;
  const float* scales;  // If null, every channel has `scale`.
  float scale;
  const float* bias;   // May be null.
  const void* addend;  // May be null.
  void* out;
  size_t stride;  // Between the pixels of `addend` and of `out`, in elements.
  // If not null, each channel is multiplied by its entry before it is rounded to codes.
  const float* gains = nullptr;
};

struct CodeOperand {
  const uint8_t* codes;
  bool repeats;  // Whether one code stands for all.
  float scale;
  int zero;
};

struct NetworkKernels {
  void (*multiply_floats)(const PatchTile& tile);
  void (*multiply_codes)(const PatchTile& tile);
  void (*depthwise_floats)(const DepthwiseRow& row);
  void (*depthwise_codes)(const DepthwiseRow& row);
  void (*finish)(const Epilogue& epilogue, const EpilogueTile& tile);

  // Point p of `channels` channels goes to points + p * stride.
  void (*to_winograd)(const std::array<const float*, kWinogradPoints>& pixels, int channels,
                      float* points, size_t stride);
  // Reads rows of sums, and writes two rows of sums each to `top` and to `bottom`.
  void (*from_winograd)(const float* points, size_t stride, int channels, float* top,
                        float* bottom);

  void (*max_floats)(const PoolWindow& window, void* out);
  void (*max_codes)(const PoolWindow& window, void* out);
  void (*average_floats)(const PoolWindow& window, float divisor, float* sums);
  void (*average_codes)(const PoolWindow& window, float divisor, float* sums);

  void (*quantize)(const float* x, int64_t count, const Rounding& rounding, uint8_t* out);
  // The codes are signed if `rounding.lowest` is negative.
  void (*dequantize)(const uint8_t* codes, int64_t count, const Rounding& rounding, float* out);
  // The least and the greatest of 0 and the elements, without NaN.
  std::array<float, 2> (*find_range)(const float* x, int64_t count);
  // Replaces each code with its entry among the 256 of `table`. `out` may be `codes`.
  void (*look_up)(const uint8_t* table, const uint8_t* codes, int rows, int64_t count,
                  size_t stride, uint8_t* out);
  // Rounds a + b, or a * b.
  void (*combine)(const CodeOperand& a, const CodeOperand& b, bool multiplies, int64_t count,
                  const Rounding& rounding, uint8_t* out);
};

}  // namespace hearth
