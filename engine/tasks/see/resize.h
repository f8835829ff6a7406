// Resizes a picture to the same bytes as Pillow does, which is what models' processors call.
#pragma once

#include "engine/package/picture_info.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

struct PictureSize {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const PictureSize&) const = default;
};

// Pixels are a tensor of bytes, [height, width, 3].
inline PictureSize SizeOf(const Tensor& pixels) {
  return {static_cast<int>(pixels.dim(1)), static_cast<int>(pixels.dim(0))};
}

// Returns `pixels` themselves if they have that size.
Result<Tensor> Resize(const Tensor& pixels, PictureSize size, Resampling resampling,
                      const TensorMemory& memory);

}  // namespace hearth
