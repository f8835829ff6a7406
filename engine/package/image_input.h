// How a picture becomes the input of a graph such as a classifier, and the names of its classes.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "engine/package/picture_info.h"

namespace hearth {

struct ImageInput {
  static constexpr int kMaxSide = 8192;

  // If not empty, why pictures cannot be prepared. The other fields are then unset.
  std::string refusal;

  // The picture is scaled to `height` by `width`, or else so that its shorter edge has `edge`
  // pixels and its longer one at most `longest_edge`. Zeros leave a step out.
  int height = 0, width = 0;
  int edge = 0, longest_edge = 0;
  Resampling resampling = Resampling::kBilinear;
  // Then its middle is cut out, with black around a picture that is too small.
  int crop_height = 0, crop_width = 0;
  bool rounds_crop =
      false;  // An odd margin is halved as torchvision does, instead of rounded down.
  Levels levels;
  bool blue_first = false;

  std::vector<std::string> labels;
  bool multi_label = false;  // Whether each class has a probability of its own.

  bool valid() const {
    const auto sides = {height, width, edge, longest_edge, crop_height, crop_width};
    return std::min(sides) >= 0 && std::max(sides) <= kMaxSide && (height == 0) == (width == 0) &&
           (crop_height == 0) == (crop_width == 0);
  }
};

}  // namespace hearth
