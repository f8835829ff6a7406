// A convolution window over images whose channels are last: [batch, height, width, channels], or
// [batch, width, channels] with a height of 1.
#pragma once

#include "engine/generic/ops/conv_window.h"

namespace hearth {

struct PixelWindow {
  struct Axis {
    // The kernel's elements that are inside the image, at one of its positions.
    struct Inside {
      int64_t first_tap, taps;
      int64_t start;  // Where the first of them is in the image.
    };
    Inside At(int64_t position) const;

    int64_t size = 1, kernel = 1, stride = 1, dilation = 1;
    int64_t before = 0, after = 0, positions = 1, padded = 1;  // As in ConvWindow.
  };

  // From the node's attributes.
  static Result<PixelWindow> Over(const NodeInfo& node, const Tensor& x);
  // One position, which covers each whole image.
  static Result<PixelWindow> Whole(const Tensor& x);
  // A kernel of one pixel, where each row of a tensor of any rank is a pixel.
  static Result<PixelWindow> OverRows(const Tensor& x);

  // Of the output.
  int64_t pixels() const { return batch * y.positions * x.positions; }
  Shape ShapeFor(int64_t outputs) const { return Join(output_axes, {outputs}); }

  // Covers `count` output pixels from `first` with runs within a row. Calls
  // `body(image, row, first column, pixels, pixels before the run)` for each.
  template <class Body>
  void ForEachRun(int64_t first, int count, const Body& body) const {
    int64_t column = first % x.positions, row = first / x.positions;
    int64_t image = row / y.positions;
    row %= y.positions;
    for (int done = 0; done < count; column = 0) {
      const int run = static_cast<int>(std::min<int64_t>(count - done, x.positions - column));
      body(image, row, column, run, done);
      done += run;
      if (++row < y.positions) continue;
      row = 0;
      ++image;
    }
  }

  int64_t batch = 1, channels = 0;
  Axis y, x;
  Shape output_axes;  // All but the channels.
};

}  // namespace hearth
