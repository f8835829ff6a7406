// The decoders behind DecodePicture. They throw std::runtime_error, because libjpeg and libpng
// report a failure through a callback that must not return.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::pictures {

// The most that the daemon takes: kMaxPicturePixels in ipc/framing.h.
inline constexpr uint64_t kMaxPixels = uint64_t{1} << 24;

// What may be decoded whole, at up to four bytes each. A 64 MP photo fits.
inline constexpr uint64_t kMaxDecodedPixels = uint64_t{1} << 26;

struct Raster {
  size_t width = 0;
  size_t height = 0;
  size_t channels = 3;  // Red, green, blue, and with 4, alpha.
  std::vector<uint8_t> bytes;
  std::string exif;

  uint8_t* Pixel(size_t x, size_t y) { return &bytes[(y * width + x) * channels]; }
};

void CheckSize(uint64_t width, uint64_t height, uint64_t most_pixels);
// Checks the size. The pixels are zero.
Raster MakeRaster(size_t width, size_t height, size_t channels);

Raster DecodeJpeg(std::string_view file);
Raster DecodePng(std::string_view file);
Raster DecodeWebp(std::string_view file);

}  // namespace hearth::pictures
