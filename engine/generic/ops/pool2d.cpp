// Pooling of images whose channels are last, in floats or in 8-bit codes.
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/pixel_window.h"
#include "engine/generic/ops/tile_writer.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

class PixelPool {
 public:
  static Result<PixelPool> Of(const OpCall& call) {
    const Tensor& x = call.in(0);
    HEARTH_ASSIGN(const int zero, InputZero(call, x.type() == ElementType::kUint8));
    HEARTH_ASSIGN(PixelWindow window, call.node().Has("kernel_shape")
                                          ? PixelWindow::Over(call.node(), x)
                                          : PixelWindow::Whole(x));
    return PixelPool{call, std::move(window), zero};
  }

  bool has_codes() const { return call.in(0).type() == ElementType::kUint8; }

  // Calls `body(first pixel, pixels, first channel, channels)` for each tile, on several threads.
  void ForEachTile(FunctionRef<void(int64_t, int, int64_t, int)> body) const {
    constexpr int64_t kMostTileTaps = 1 << 14;
    const int64_t taps =
        1 + std::min(window.y.kernel, window.y.size) * std::min(window.x.kernel, window.x.size);
    const int64_t pixels = window.pixels();
    const int64_t tile_pixels =
        std::min({pixels, CeilDiv(kMostTileTaps, taps), int64_t{kTilePixels}});
    const int64_t blocks = CeilDiv<int64_t>(window.channels, kTileChannels);
    call.ForRanges(
        CeilDiv(pixels, tile_pixels) * blocks, tile_pixels * taps * 16,
        [&](int64_t index, int64_t end) {
          for (; index < end; ++index) {
            const int64_t first = index / blocks * tile_pixels;
            const int64_t channel = index % blocks * kTileChannels;
            body(first, static_cast<int>(std::min(tile_pixels, pixels - first)), channel,
                 static_cast<int>(std::min<int64_t>(kTileChannels, window.channels - channel)));
          }
        });
  }

  // Calls `body(window, row, column, pixels before it)` for each pixel of a tile.
  template <class Body>
  void ForEachWindow(int64_t first, int count, int64_t channel, int channels,
                     const Body& body) const {
    const int64_t row_stride = window.x.size * window.channels, bytes = has_codes() ? 1 : 4;
    const std::byte* x = call.in(0).data();
    window.ForEachRun(first, count,
                      [&](int64_t image, int64_t row, int64_t left, int run, int done) {
                        const auto rows = window.y.At(row);
                        for (int at = 0; at < run; ++at) {
                          const auto columns = window.x.At(left + at);
                          const int64_t corner = (image * window.y.size + rows.start) * row_stride +
                                                 columns.start * window.channels + channel;
                          // An empty image has no elements to point into.
                          body(PoolWindow{x != nullptr ? x + corner * bytes : nullptr,
                                          x != nullptr ? rows.taps : 0, columns.taps,
                                          row_stride * window.y.dilation,
                                          window.channels * window.x.dilation, channels, zero},
                               row, left + at, done + at);
                        }
                      });
  }

  const OpCall& call;
  PixelWindow window;
  int zero;
};

// As in ONNX's AveragePool (pool.cpp), which counts what ceil_mode reaches only if it is dilated.
int64_t TapsWithPadding(const PixelWindow::Axis& axis, int64_t position) {
  if (axis.dilation > 1) return axis.kernel;
  return std::min(axis.kernel, axis.before + axis.size + axis.after - position * axis.stride);
}

Status AverageOfPixels(OpCall& call) {
  HEARTH_ASSIGN(const PixelPool pool, PixelPool::Of(call));
  HEARTH_ASSIGN(const TileWriter writer,
                TileWriter::Create(call, pool.window.ShapeFor(pool.window.channels)));
  const NetworkKernels& kernels = call.kernels().networks;
  const auto average = pool.has_codes() ? kernels.average_codes : kernels.average_floats;
  const bool counts_padding = call.node().Int("count_include_pad", 0) != 0;
  if (writer.has_elements()) {
    pool.ForEachTile([&](int64_t first, int count, int64_t channel, int channels) {
      TileSums sums;
      pool.ForEachWindow(first, count, channel, channels,
                         [&](const PoolWindow& window, int64_t row, int64_t column, int at) {
                           const int64_t taps = counts_padding
                                                    ? TapsWithPadding(pool.window.y, row) *
                                                          TapsWithPadding(pool.window.x, column)
                                                    : window.rows * window.columns;
                           average(window, static_cast<float>(taps), sums.Row(at));
                         });
      writer.Write(sums.floats, first, count, channel, channels);
    });
  }
  return call.Give(writer.Output(call));
}

Status MaxOfPixels(OpCall& call) {
  HEARTH_ASSIGN(const PixelPool pool, PixelPool::Of(call));
  const int64_t stride = pool.window.channels;
  HEARTH_ASSIGN(const Tensor y, call.New(call.in(0).type(), pool.window.ShapeFor(stride)));
  if (y.data() == nullptr) return call.Give(y);
  const NetworkKernels& kernels = call.kernels().networks;
  const auto max = pool.has_codes() ? kernels.max_codes : kernels.max_floats;
  const size_t bytes = y.element_bytes();
  pool.ForEachTile([&](int64_t first, int count, int64_t channel, int channels) {
    pool.ForEachWindow(first, count, channel, channels,
                       [&](const PoolWindow& window, int64_t, int64_t, int at) {
                         max(window, y.data() + ((first + at) * stride + channel) * bytes);
                       });
  });
  return call.Give(y);
}

constexpr OpSpec kPool2dOps[] = {
    {op::kAveragePool, 1, HEARTH_EPILOGUE_INPUTS " A?", 1,
     HEARTH_EPILOGUE_ATTRIBUTES " " HEARTH_WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     AverageOfPixels},
    {op::kMaxPool, 1, "A", 1, HEARTH_WINDOW_ATTRIBUTES " ceil_mode", MaxOfPixels},
};

}  // namespace

std::span<const OpSpec> Pool2dOps() { return kPool2dOps; }

}  // namespace hearth
