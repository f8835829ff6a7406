#include <array>
#include <cstdio>
#include <memory>
#include <stdexcept>

// These need <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

#include "tools/pictures/raster.h"

namespace hearth::pictures {
namespace {

// A JPEG is scaled down as it is decoded, so a 200 MP photo fits too.
constexpr uint64_t kMaxJpegPixels = uint64_t{1} << 28;

// A progressive file keeps all of its coefficients, and goes over them in each scan. Encoders write
// about ten.
constexpr long kMostWorkingBytes = 512 << 20;
constexpr int kMostScans = 100;

[[noreturn]] void ThrowJpegError(j_common_ptr decoder) {
  if (decoder->err->msg_code == JERR_NO_BACKING_STORE)
    throw std::runtime_error("it is too large for a progressive JPEG");
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  throw std::runtime_error(message.data());
}

// As in Pillow, the inks are inverted, since Photoshop writes them so.
void InksToColours(const uint8_t* inks, size_t pixels, uint8_t* colours) {
  for (size_t at = 0; at < pixels; ++at) {
    for (size_t colour = 0; colour < 3; ++colour)
      colours[3 * at + colour] = (inks[4 * at + colour] * inks[4 * at + 3] + 127) / 255;
  }
}

}  // namespace

Raster DecodeJpeg(std::string_view file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = ThrowJpegError;
  // Cameras write small flaws, which only warn. A file that is cut short would be filled with grey.
  errors.emit_message = [](j_common_ptr self, int /*level*/) {
    if (self->err->msg_code == JWRN_JPEG_EOF) ThrowJpegError(self);
  };
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> destroys(
      &decoder, jpeg_destroy_decompress);
  decoder.mem->max_memory_to_use = kMostWorkingBytes;
  jpeg_progress_mgr progress{.progress_monitor = [](j_common_ptr self) {
    if (reinterpret_cast<j_decompress_ptr>(self)->input_scan_number > kMostScans)
      throw std::runtime_error("it has too many scans");
  }};
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&decoder, TRUE);
  CheckSize(decoder.image_width, decoder.image_height, kMaxJpegPixels);

  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_RGB;
  jpeg_calc_output_dimensions(&decoder);
  while (uint64_t{decoder.output_width} * decoder.output_height > kMaxPixels) {
    decoder.scale_denom *= 2;
    jpeg_calc_output_dimensions(&decoder);
  }
  jpeg_start_decompress(&decoder);
  Raster raster = MakeRaster(decoder.output_width, decoder.output_height, 3);
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr;
       marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (raster.exif.empty() && data.starts_with("Exif")) raster.exif = data;
  }
  std::vector<uint8_t> inks(4 * raster.width);
  for (size_t y = 0; y < raster.height; ++y) {
    uint8_t* row = has_inks ? inks.data() : raster.Pixel(0, y);
    jpeg_read_scanlines(&decoder, &row, 1);
    if (has_inks) InksToColours(row, raster.width, raster.Pixel(0, y));
  }
  return raster;
}

}  // namespace hearth::pictures
