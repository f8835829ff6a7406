#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <stdexcept>

#include "tools/pictures/raster.h"

namespace hearth::pictures {

// Of an animation, the first frame, which may cover only part of the canvas.
Raster DecodeWebp(std::string_view file) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> parts(WebPDemux(&data),
                                                                   WebPDemuxDelete);
  WebPIterator frame{};
  if (!parts || WebPDemuxGetFrame(parts.get(), 1, &frame) == 0)
    throw std::runtime_error("it is damaged or cut short");
  Raster raster = MakeRaster(WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH),
                             WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT), 4);
  // WebPDemux has checked that the frame is within the canvas.
  uint8_t* corner = raster.Pixel(frame.x_offset, frame.y_offset);
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, corner,
                         raster.bytes.size() - (corner - raster.bytes.data()),
                         static_cast<int>(4 * raster.width)) == nullptr)
    throw std::runtime_error("its pixels are damaged");
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif) != 0)
    raster.exif.assign(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  return raster;
}

}  // namespace hearth::pictures
