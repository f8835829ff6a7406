// Convolutions and products whose channels are last, in floats or in 8-bit codes.
#include <cstring>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/convolution.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// What a tile's epilogue costs, in steps of its product.
constexpr int64_t kEpilogueSteps = 8;

// The images with their padding, and room to read a last, partial step.
Result<Tensor> PadPixels(const Convolution& convolution) {
  const OpCall& call = convolution.call;
  const PixelWindow& window = convolution.window;
  const int64_t pixel_bytes = window.channels * (convolution.has_codes ? 1 : 4);
  const Shape shape = {window.batch, window.y.padded, window.x.padded, pixel_bytes};
  HEARTH_TRY(CheckShape(shape));
  HEARTH_ASSIGN(Tensor padded, call.New(ElementType::kUint8, {Extent(shape, 0) + kStepBytes}));
  std::memset(padded.data() + Extent(shape, 0), 0, kStepBytes);
  const int64_t row_bytes = Extent(shape, 2), left = window.x.before * pixel_bytes;
  const int64_t inside = window.x.size * pixel_bytes;
  call.ForRanges(Extent(shape, 0, 2), row_bytes / 4, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      std::byte* out = padded.data() + row * row_bytes;
      const int64_t y = row % window.y.padded - window.y.before;
      if (y < 0 || y >= window.y.size) {
        std::memset(out, convolution.zero, row_bytes);
        continue;
      }
      std::memset(out, convolution.zero, left);
      std::memcpy(out + left,
                  convolution.x().data() + (row / window.y.padded * window.y.size + y) * inside,
                  inside);
      std::memset(out + left + inside, convolution.zero, row_bytes - left - inside);
    }
  });
  return padded;
}

Status CheckPanels(const Convolution& convolution, int64_t panels, int64_t steps) {
  const Shape shape = {convolution.groups, panels, steps, kPanelRows};
  if (!convolution.has_codes)
    return convolution.CheckOperand(network_input::kWeights, ElementType::kFloat32, shape);
  const Shape by_output = {convolution.groups, panels, kPanelRows};
  HEARTH_TRY(convolution.CheckOperand(network_input::kWeights, ElementType::kInt8,
                                      Join(shape, {kStepBytes})));
  HEARTH_TRY(convolution.CheckOperand(network_input::kWeightSums, ElementType::kInt32, by_output));
  if (!convolution.call.has(network_input::kWeightZeros)) return {};
  return convolution.CheckOperand(network_input::kWeightZeros, ElementType::kInt32, by_output);
}

Status Convolve2d(OpCall& call) {
  const NodeInfo& node = call.node();
  const Tensor& x = call.in(network_input::kX);
  const bool has_codes = node.op != op::kConv2d;
  HEARTH_ASSIGN(const int zero, InputZero(call, has_codes));
  HEARTH_ASSIGN(const PixelWindow window,
                node.Has("kernel_shape") ? PixelWindow::Over(node, x) : PixelWindow::OverRows(x));
  const int64_t outputs = node.Int("outputs", 0), groups = node.Int("group", 1);
  HEARTH_REQUIRE(window.channels == node.Int("channels", 0), "it takes {} channels, not {}",
                 node.Int("channels", 0), window.channels);
  HEARTH_REQUIRE(groups > 0 && outputs > 0 && window.channels > 0 && outputs % groups == 0 &&
                     window.channels % groups == 0 &&
                     ElementCount({window.y.kernel, window.x.kernel, window.channels}) &&
                     ElementCount({outputs}),
                 "{} channels and {} outputs do not make {} groups", window.channels, outputs,
                 groups);
  HEARTH_ASSIGN(const TileWriter writer, TileWriter::Create(call, window.ShapeFor(outputs)));
  const std::string_view method = node.Text("method", "patches");
  const auto convolve = method == "depthwise"  ? ConvolveDepthwise
                        : method == "winograd" ? ConvolveByWinograd
                                               : ConvolvePatches;
  HEARTH_TRY(convolve({call, window, writer, outputs, groups, has_codes, zero}));
  return call.Give(writer.Output(call));
}

#define HEARTH_PRODUCT_ATTRIBUTES HEARTH_EPILOGUE_ATTRIBUTES " channels! outputs! "

constexpr OpSpec kConv2dOps[] = {
    {op::kConv2d, 1, HEARTH_EPILOGUE_INPUTS " A? A", 1,
     HEARTH_PRODUCT_ATTRIBUTES HEARTH_WINDOW_ATTRIBUTES " group method=patches|depthwise|winograd",
     Convolve2d},
    {op::kIntegerConv, 1, HEARTH_EPILOGUE_INPUTS " A? A A? A?", 1,
     HEARTH_PRODUCT_ATTRIBUTES HEARTH_WINDOW_ATTRIBUTES
     " group keeps_integers method=patches|depthwise",
     Convolve2d},
    {op::kIntegerDense, 1, HEARTH_EPILOGUE_INPUTS " A? A A A?", 1,
     HEARTH_PRODUCT_ATTRIBUTES "keeps_integers", Convolve2d},
};

}  // namespace

std::span<const OpSpec> Conv2dOps() { return kConv2dOps; }

void AddRuns(int64_t offset, int64_t steps, std::vector<PatchRun>& runs) {
  for (int64_t left = CeilDiv<int64_t>(steps, kMostRunSteps); left > 0; --left) {
    const int64_t count = CeilDiv(steps, left);
    runs.push_back({offset, static_cast<int>(count)});
    offset += count * kStepBytes;
    steps -= count;
  }
}

Status ConvolvePatches(const Convolution& convolution) {
  const OpCall& call = convolution.call;
  const PixelWindow& window = convolution.window;
  const TileWriter& writer = convolution.writer;
  const int64_t outputs = convolution.outputs, groups = convolution.groups;
  const bool has_codes = convolution.has_codes;
  const int64_t element_bytes = has_codes ? 1 : 4, pixel_bytes = window.channels * element_bytes;
  const int64_t group_channels = window.channels / groups, group_outputs = outputs / groups;
  const int64_t segment = SegmentLength(group_channels, groups, window.x.kernel, window.x.dilation);
  const int64_t row_segments = group_channels * window.x.kernel / segment;
  const int64_t segment_steps = CeilDiv<int64_t>(segment * element_bytes, kStepBytes);
  const int64_t steps = window.y.kernel * row_segments * segment_steps;
  const int64_t panels = CeilDiv<int64_t>(group_outputs, kPanelRows);
  HEARTH_TRY(CheckPanels(convolution, panels, steps));
  if (!writer.has_elements()) return {};

  const bool reads_in_place = window.y.padded == window.y.size &&
                              window.x.padded == window.x.size &&
                              segment * element_bytes % kStepBytes == 0;
  HEARTH_ASSIGN(const Tensor images, reads_in_place ? convolution.x() : PadPixels(convolution));
  const int64_t row_bytes = window.x.padded * pixel_bytes;
  std::vector<PatchRun> runs;
  for (int64_t row = 0; row < window.y.kernel; ++row) {
    for (int64_t column = 0; column < row_segments; ++column) {
      AddRuns(row * window.y.dilation * row_bytes + column * window.x.dilation * pixel_bytes,
              segment_steps, runs);
    }
  }

  const int64_t pixels = window.pixels(), threads = call.threads().threads();
  const int64_t tile_pixels = CeilDiv(pixels, CeilDiv<int64_t>(pixels, kTilePixels));
  const int64_t bands = CeilDiv(pixels, tile_pixels);
  int64_t blocks = CeilDiv<int64_t>(group_outputs, kTileChannels);
  if (bands * groups < threads) blocks = std::min(panels, RoundUp(blocks, threads));
  // A thread takes consecutive tiles, so each thread reads only its part of the weights, or else
  // keeps its pixels in its cache from node to node.
  const bool divides_weights =
      steps * kStepBytes * outputs > pixels * (pixel_bytes + outputs * element_bytes);
  const auto multiply =
      has_codes ? convolution.kernels().multiply_codes : convolution.kernels().multiply_floats;
  const auto run_tile = [&](int64_t index) {
    const int64_t band = divides_weights ? index % bands : index / (groups * blocks);
    const int64_t part = divides_weights ? index / bands : index % (groups * blocks);
    const int64_t group = part / blocks, panel = part % blocks * panels / blocks;
    const int64_t end = std::min(group_outputs, (part % blocks + 1) * panels / blocks * kPanelRows);
    const int count = static_cast<int>(std::min(tile_pixels, pixels - band * tile_pixels));
    std::array<const std::byte*, kTilePixels> patches;
    const std::byte* corner = images.data() + group * group_channels * element_bytes;
    const int64_t step = window.x.stride * pixel_bytes;
    window.ForEachRun(band * tile_pixels, count,
                      [&](int64_t image, int64_t row, int64_t column, int run, int done) {
                        const std::byte* first =
                            corner + (image * window.y.padded + row * window.y.stride) * row_bytes +
                            column * step;
                        for (int at = 0; at < run; ++at) patches[done + at] = first + at * step;
                      });
    const int64_t first_row = (group * panels + panel) * kPanelRows;
    const auto by_output = [&](size_t input) {
      return has_codes && call.has(input) ? call.in(input).data<int32_t>() + first_row : nullptr;
    };
    TileSums sums;
    const int some = static_cast<int>(end - panel * kPanelRows);
    const int64_t output = group * group_outputs + panel * kPanelRows;
    PatchTile tile{.panels = convolution.weights().data() + first_row * steps * kStepBytes,
                   .steps = steps,
                   .outputs = some,
                   .runs = runs,
                   .patches = patches.data(),
                   .pixels = count,
                   .sums = sums.floats,
                   .zero = convolution.zero,
                   .weight_sums = by_output(network_input::kWeightSums),
                   .weight_zeros = by_output(network_input::kWeightZeros),
                   .keeps_integers = writer.keeps_integers()};
    if (!convolution.kernel_writes()) {
      multiply(tile);
      return writer.Write(sums.floats, band * tile_pixels, count, output, some);
    }
    const EpilogueTile written = writer.Tile(sums.floats, band * tile_pixels, count, output, some);
    tile.epilogue = &writer.epilogue();
    tile.output = &written;
    multiply(tile);
  };
  // A tile of few pixels waits for its weights.
  const int64_t cost =
      std::max<int64_t>(tile_pixels, 8) * CeilDiv(panels, blocks) * (steps + kEpilogueSteps);
  call.ForRanges(bands * groups * blocks, cost, [&](int64_t first, int64_t end) {
    for (; first < end; ++first) run_tile(first);
  });
  return {};
}

Status ConvolveDepthwise(const Convolution& convolution) {
  const PixelWindow& window = convolution.window;
  const TileWriter& writer = convolution.writer;
  const bool has_codes = convolution.has_codes;
  const int64_t channels = window.channels, width = window.x.positions;
  HEARTH_REQUIRE(
      convolution.groups == channels && convolution.outputs == channels && !writer.keeps_integers(),
      "it is not a depthwise convolution");
  HEARTH_TRY(convolution.CheckOperand(network_input::kWeights,
                                      has_codes ? ElementType::kInt16 : ElementType::kFloat32,
                                      {window.y.kernel, window.x.kernel, channels}));
  if (!writer.has_elements()) return {};
  const int64_t pixels = window.pixels(), blocks = CeilDiv<int64_t>(channels, kTileChannels);
  const int64_t tile_pixels = width < kTilePixels ? kTilePixels / width * width : kTilePixels;
  const int64_t row_stride = window.x.size * channels;
  const bool kernel_writes = convolution.kernel_writes();
  const auto convolve =
      has_codes ? convolution.kernels().depthwise_codes : convolution.kernels().depthwise_floats;
  const auto run_tile = [&](int64_t index) {
    const int64_t first = index / blocks * tile_pixels, channel = index % blocks * kTileChannels;
    const int count = static_cast<int>(std::min(tile_pixels, pixels - first));
    const int some = static_cast<int>(std::min<int64_t>(kTileChannels, channels - channel));
    TileSums sums;
    window.ForEachRun(
        first, count, [&](int64_t image, int64_t row, int64_t column, int run, int done) {
          const auto [first_tap, taps, start] = window.y.At(row);
          const int64_t x = (image * window.y.size + start) * row_stride + channel;
          const int64_t weight = first_tap * window.x.kernel * channels + channel;
          const EpilogueTile written =
              kernel_writes ? writer.Tile(sums.Row(done), first + done, run, channel, some)
                            : EpilogueTile();
          convolve({.x = convolution.x().data() + x * (has_codes ? 1 : 4),
                    .weights = convolution.weights().data() + weight * (has_codes ? 2 : 4),
                    .rows = taps,
                    .row_stride = row_stride * window.y.dilation,
                    .width = window.x.size,
                    .first_column = column * window.x.stride - window.x.before,
                    .taps = window.x.kernel,
                    .stride = window.x.stride,
                    .dilation = window.x.dilation,
                    .pixel_stride = channels,
                    .channels = some,
                    .pixels = run,
                    .zero = convolution.zero,
                    .sums = sums.Row(done),
                    .epilogue = kernel_writes ? &writer.epilogue() : nullptr,
                    .output = &written});
        });
    if (!kernel_writes) writer.Write(sums.floats, first, count, channel, some);
  };
  const int64_t cost = std::min(tile_pixels, pixels) * CeilDiv(channels, blocks * 8) *
                       (window.y.kernel * window.x.kernel + kEpilogueSteps);
  convolution.call.ForRanges(CeilDiv(pixels, tile_pixels) * blocks, cost,
                             [&](int64_t first, int64_t end) {
                               for (; first < end; ++first) run_tile(first);
                             });
  return {};
}

}  // namespace hearth
