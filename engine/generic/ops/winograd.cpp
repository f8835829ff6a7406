// 3x3 convolutions by Winograd's F(2x2, 3x3), which takes 16 products in place of 36 for each
// *square* of 2x2 output pixels.
#include "engine/base/thread_pool.h"
#include "engine/generic/ops/convolution.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);

// A task multiplies a band of squares by the weights of one block of outputs. Consecutive tasks
// share their band, which a thread transforms only once.
class WinogradConvolution {
 public:
  explicit WinogradConvolution(const Convolution& convolution)
      : convolution_(convolution),
        window_(convolution.window),
        squares_(convolution.window),
        blocks_(CeilDiv<int64_t>(convolution.outputs, kTileChannels)) {
    squares_.y.positions = CeilDiv<int64_t>(window_.y.positions, 2);
    squares_.x.positions = CeilDiv<int64_t>(window_.x.positions, 2);
    const int64_t threads = convolution.call.threads().threads();
    int64_t bands = CeilDiv<int64_t>(squares_.pixels(), kTilePixels);
    if (bands * blocks_ % threads != 0) bands = RoundUp(bands, threads);
    band_squares_ = CeilDiv(squares_.pixels(), bands);
    // Odd numbers of cache lines, so that rows and points do not compete for a few of its sets.
    square_stride_ = (CeilDiv(window_.channels, kLineFloats) | 1) * kLineFloats;
    point_stride_ = (band_squares_ | 1) * square_stride_;
    sums_stride_ = band_squares_ * kTileChannels + kLineFloats;
    AddRuns(0, window_.channels, runs_);
  }

  Status Run() {
    const OpCall& call = convolution_.call;
    const int threads = call.threads().threads();
    HEARTH_ASSIGN(zeros_, Filled(call, ElementType::kFloat32, {window_.channels}, 0));
    HEARTH_ASSIGN(const Tensor scratch,
                  call.New(ElementType::kFloat32,
                           {threads, kWinogradPoints * (point_stride_ + sums_stride_)}));
    std::vector<int64_t> held_bands(threads, -1);
    const int64_t bands = CeilDiv(squares_.pixels(), band_squares_);
    call.ForTasks(bands * blocks_, [&](int64_t task, int thread) {
      const int64_t band = task / blocks_, first = band * band_squares_;
      const int count = static_cast<int>(std::min(band_squares_, squares_.pixels() - first));
      const int64_t output = task % blocks_ * kTileChannels;
      const int outputs =
          static_cast<int>(std::min<int64_t>(kTileChannels, convolution_.outputs - output));
      float* points = scratch.data<float>() + thread * scratch.dim(1);
      float* sums = points + kWinogradPoints * point_stride_;
      if (held_bands[thread] != band) TransformInput(first, count, points);
      held_bands[thread] = band;
      MultiplyPoints(points, count, output, outputs, sums);
      WriteOutput(sums, first, count, output, outputs);
    });
    return {};
  }

 private:
  void TransformInput(int64_t first, int count, float* points) const {
    const auto transform = [&](int64_t image, int64_t row, int64_t column, int run, int done) {
      const float* x = convolution_.x().data<float>() +
                       image * window_.y.size * window_.x.size * window_.channels;
      for (int square = 0; square < run; ++square) {
        const int64_t top = 2 * row - window_.y.before;
        const int64_t left = 2 * (column + square) - window_.x.before;
        std::array<const float*, kWinogradPoints> pixels;
        for (int64_t y = top, at = 0; y < top + 4; ++y) {
          for (int64_t i = left; i < left + 4; ++i) {
            const bool is_inside = y >= 0 && y < window_.y.size && i >= 0 && i < window_.x.size;
            pixels[at++] =
                is_inside ? x + (y * window_.x.size + i) * window_.channels : zeros_.data<float>();
          }
        }
        convolution_.kernels().to_winograd(pixels, static_cast<int>(window_.channels),
                                           points + (done + square) * square_stride_,
                                           point_stride_);
      }
    };
    squares_.ForEachRun(first, count, transform);
  }

  void MultiplyPoints(const float* points, int count, int64_t output, int outputs,
                      float* sums) const {
    const int64_t channels = window_.channels;
    const float* weights =
        convolution_.weights().data<float>() + output * kWinogradPoints * channels;
    for (int point = 0; point < kWinogradPoints; ++point) {
      std::array<const std::byte*, kTilePixels> patches;
      for (int square = 0; square < count; ++square) {
        patches[square] = reinterpret_cast<const std::byte*>(points + point * point_stride_ +
                                                             square * square_stride_);
      }
      convolution_.kernels().multiply_floats({reinterpret_cast<const std::byte*>(weights), channels,
                                              outputs, runs_, patches.data(), count,
                                              sums + point * sums_stride_});
      weights += RoundUp(outputs, kPanelRows) * channels;
    }
  }

  void WriteOutput(const float* sums, int64_t first, int count, int64_t output, int outputs) const {
    constexpr int kMostSquares = kTilePixels / 4;
    const int64_t height = window_.y.positions, width = window_.x.positions;
    const auto write = [&](int64_t image, int64_t row, int64_t column, int run, int done) {
      TileSums tile;
      constexpr int kBottom = 2 * kMostSquares;
      for (int start = 0; start < run; start += kMostSquares) {
        const int some = std::min(kMostSquares, run - start);
        for (int square = 0; square < some; ++square) {
          convolution_.kernels().from_winograd(
              sums + ptrdiff_t{done + start + square} * kTileChannels, sums_stride_, outputs,
              tile.Row(2 * square), tile.Row(kBottom + 2 * square));
        }
        const int64_t left = 2 * (column + start);
        const int pixels = static_cast<int>(std::min(int64_t{2} * some, width - left));
        for (int half = 0; half < 2 && 2 * row + half < height; ++half) {
          convolution_.writer.Write(tile.Row(half * kBottom),
                                    (image * height + 2 * row + half) * width + left, pixels,
                                    output, outputs);
        }
      }
    };
    squares_.ForEachRun(first, count, write);
  }

  const Convolution& convolution_;
  const PixelWindow& window_;
  PixelWindow squares_;  // Its pixels are squares.
  int64_t blocks_;
  int64_t band_squares_;
  int64_t square_stride_, point_stride_, sums_stride_;
  std::vector<PatchRun> runs_;
  Tensor zeros_;
};

}  // namespace

Status ConvolveByWinograd(const Convolution& convolution) {
  const auto fits = [](const PixelWindow::Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const PixelWindow& window = convolution.window;
  HEARTH_REQUIRE(
      fits(window.y) && fits(window.x) && convolution.groups == 1 && window.channels <= INT32_MAX,
      "Winograd's method does not fit its kernel");
  const int64_t panels = CeilDiv<int64_t>(convolution.outputs, kPanelRows);
  HEARTH_TRY(convolution.CheckOperand(network_input::kWeights, ElementType::kFloat32,
                                      {panels * kWinogradPoints, window.channels, kPanelRows}));
  return convolution.writer.has_elements() ? WinogradConvolution(convolution).Run() : Status();
}

}  // namespace hearth
