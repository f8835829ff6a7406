#include "tools/pictures/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "tools/pictures/raster.h"

namespace hearth {
namespace pictures {
namespace {

void PutOnWhite(Raster& raster) {
  const size_t pixels = raster.width * raster.height;
  for (size_t at = 0; at < pixels; ++at) {
    const int alpha = raster.bytes[4 * at + 3];
    for (size_t colour = 0; colour < 3; ++colour) {
      raster.bytes[3 * at + colour] =
          (raster.bytes[4 * at + colour] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
  raster.channels = 3;
  raster.bytes.resize(3 * pixels);
}

// Averages squares of the least size that brings it within the daemon's limit.
Raster Reduce(Raster from) {
  size_t factor = 1;
  const auto reduced = [&](size_t size) { return (size + factor - 1) / factor; };
  while (reduced(from.width) * reduced(from.height) > kMaxPixels) ++factor;
  if (factor == 1) return from;
  Raster to = MakeRaster(reduced(from.width), reduced(from.height), 3);
  for (size_t top = 0; top < from.height; top += factor) {
    for (size_t left = 0; left < from.width; left += factor) {
      std::array<size_t, 3> sums{};
      const size_t rows = std::min(factor, from.height - top),
                   columns = std::min(factor, from.width - left);
      for (size_t y = top; y < top + rows; ++y) {
        for (size_t at = 0; at < 3 * columns; ++at) sums[at % 3] += from.Pixel(left, y)[at];
      }
      std::ranges::transform(sums, to.Pixel(left / factor, top / factor), [&](size_t sum) {
        return (sum + rows * columns / 2) / (rows * columns);
      });
    }
  }
  return to;
}

// From 1, which is upright, to 8.
int OrientationOf(std::string exif) {
  // Only JPEG is sure to have this before the data.
  constexpr std::string_view kMark("Exif\0\0", 6);
  if (!exif.starts_with(kMark)) exif.insert(0, kMark);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Raster TurnUpright(Raster from, int orientation) {
  if (orientation < 2 || orientation > 8) return from;
  const bool transposes = orientation >= 5;
  // Whether the stored picture is read from its right, and from its bottom.
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Raster to =
      transposes ? MakeRaster(from.height, from.width, 3) : MakeRaster(from.width, from.height, 3);
  for (size_t y = 0; y < from.height; ++y) {
    for (size_t x = 0; x < from.width; ++x) {
      std::copy_n(
          from.Pixel(from_right ? from.width - 1 - x : x, from_bottom ? from.height - 1 - y : y), 3,
          transposes ? to.Pixel(y, x) : to.Pixel(x, y));
    }
  }
  return to;
}

}  // namespace

void CheckSize(uint64_t width, uint64_t height, uint64_t most_pixels) {
  if (width * height <= most_pixels) return;
  throw std::runtime_error(
      fmt::format("its {} by {} pixels are more than the limit of {}", width, height, most_pixels));
}

Raster MakeRaster(size_t width, size_t height, size_t channels) {
  CheckSize(width, height, kMaxDecodedPixels);
  return {width, height, channels, std::vector<uint8_t>(width * height * channels)};
}

}  // namespace pictures

Result<client::Picture> DecodePicture(std::string_view file, std::string_view name) {
  const bool is_webp = file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP";
  const auto decode = file.starts_with("\xFF\xD8\xFF") ? pictures::DecodeJpeg
                      : file.starts_with("\x89PNG")    ? pictures::DecodePng
                      : is_webp                        ? pictures::DecodeWebp
                                                       : nullptr;
  if (decode == nullptr)
    return Fail(ErrorCode::kBadFile, "{} is not a picture in JPEG, PNG or WebP format", name);
  try {
    pictures::Raster raster = decode(file);
    const int orientation = pictures::OrientationOf(std::move(raster.exif));
    if (raster.channels == 4) pictures::PutOnWhite(raster);
    raster = pictures::TurnUpright(pictures::Reduce(std::move(raster)), orientation);
    return client::Picture{static_cast<uint32_t>(raster.width),
                           static_cast<uint32_t>(raster.height), std::move(raster.bytes)};
  } catch (const std::runtime_error& error) {
    return Fail(ErrorCode::kBadFile, "cannot decode {}: {}", name, error.what());
  }
}

}  // namespace hearth
