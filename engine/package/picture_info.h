// How a picture becomes tiles for a vision encoder, and tokens in a prompt.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "engine/base/token.h"

namespace hearth {

enum class Tiling : uint8_t {
  kStretch,  // One tile, which the whole picture fills.
  kCrop,     // One tile, from the middle of the picture.
  kGrid,     // A grid of tiles, and then one that the whole picture fills.
};

enum class Resampling : uint8_t { kBilinear, kBicubic, kLanczos };

// The floats that a model takes for the bytes of red, green and blue.
struct Levels {
  float rescale = 1.0f / 255;
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{1, 1, 1};

  float Of(int byte, int colour) const {
    return (static_cast<float>(byte) * rescale - mean[colour]) / deviation[colour];
  }
};

struct PictureInfo {
  Tiling tiling = Tiling::kStretch;
  Resampling resampling = Resampling::kBicubic;
  int tile_size = 0;  // The side of a tile, in pixels.
  // The picture is first scaled so that an edge has this length: the longer one for kGrid, and the
  // shorter one for kCrop.
  int edge = 0;
  int max_tiles = 0;  // For kGrid: 1 if there is never a grid, and else 0.
  Levels levels;
  int tile_rows = 0;  // The rows that the encoder gives for a tile. Each takes a token's place.
  TokenId token = 0;  // What the chat template writes for a picture.
  // For kGrid: the text before each tile and after the last, and what names the whole picture's.
  std::string separator;
  std::string overview;

  // Processors scale a picture to at most 4,096 pixels, and name at most 16 rows of tiles.
  bool valid() const {
    const bool has_edge =
        tiling == Tiling::kStretch || (edge >= (tiling == Tiling::kCrop ? tile_size : 1) &&
                                       edge <= 4096 && edge <= int64_t{16} * tile_size);
    return tile_size >= 1 && tile_size <= 2048 && has_edge && tile_rows >= 1 && tile_rows <= 8192 &&
           separator.size() + overview.size() <= 256 &&
           (separator + overview).find('\0') == std::string::npos;
  }
};

}  // namespace hearth
