#include <png.h>

#include <stdexcept>

#include "tools/pictures/raster.h"

namespace hearth::pictures {
namespace {

struct PngReader {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* message) { throw std::runtime_error(message); },
      [](png_structp, const char* /*warning*/) {});
  png_infop info = png_create_info_struct(png);

  PngReader() = default;
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
};

}  // namespace

Raster DecodePng(std::string_view file) {
  const PngReader reader;
  const auto& [png, info] = reader;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &file, [](png_structp self, png_bytep bytes, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(self));
    if (rest.size() < count) throw std::runtime_error("it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
    // libpng allocates what a chunk's header claims before it reads the chunk.
    if ((png_get_io_state(self) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(bytes) > rest.size())
      throw std::runtime_error("it is cut short");
  });
  // Texts and colour profiles are not used, and each may inflate to megabytes. This keeps tRNS.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, info);
  CheckSize(png_get_image_width(png, info), png_get_image_height(png, info), kMaxDecodedPixels);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  Raster raster = MakeRaster(png_get_image_width(png, info), png_get_image_height(png, info),
                             png_get_channels(png, info));
  for (size_t row = 0; row < passes * raster.height; ++row)
    png_read_row(png, raster.Pixel(0, row % raster.height), nullptr);
  png_read_end(png, info);
  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0)
    raster.exif.assign(reinterpret_cast<const char*>(exif), size);
  return raster;
}

}  // namespace hearth::pictures
