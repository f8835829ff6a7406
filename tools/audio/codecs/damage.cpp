#include "tools/audio/codecs/damage.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "engine/base/file.h"

namespace hearth::libav {
namespace {

// An MP3's stated length includes its encoder's padding, of up to three frames.
constexpr double kMostMissingSeconds = 0.25;

// More than this after the last frame, and no tag, is audio that was lost.
constexpr size_t kMostPaddingBytes = 64 << 10;

bool IsTag(std::string_view bytes) {
  return std::ranges::any_of(std::array{"ID3", "TAG", "APETAGEX", "LYRICS"},
                             [&](const char* magic) { return bytes.starts_with(magic); });
}

bool HoldsWholeFrame(std::string bytes) {
  const std::unique_ptr<AVCodecParserContext, void (*)(AVCodecParserContext*)> parser(
      av_parser_init(AV_CODEC_ID_MP3), av_parser_close);
  const Owned<AVCodecContext> codec(avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_MP3)));
  const int size = static_cast<int>(bytes.size());
  bytes.append(AV_INPUT_BUFFER_PADDING_SIZE, '\0');
  uint8_t* frame = nullptr;
  int frame_bytes = 0;
  av_parser_parse2(parser.get(), codec.get(), &frame, &frame_bytes,
                   reinterpret_cast<const uint8_t*>(bytes.data()), size, 0, 0, 0);
  return frame_bytes > 0;
}

}  // namespace

Status CheckLength(double decoded_seconds, std::optional<double> stated_seconds) {
  if (!stated_seconds || decoded_seconds + kMostMissingSeconds >= *stated_seconds) return {};
  return Fail(ErrorCode::kBadFile, "it ends after {:.1f} of the {:.1f} seconds in its header",
              decoded_seconds, *stated_seconds);
}

// Many recorders never mark the last page as such, so only a page that is cut counts (RFC 3533).
Status CheckLastOggPage(int fd) {
  constexpr size_t kHeaderBytes = 27, kMostPageBytes = kHeaderBytes + size_t{255} * 256;
  const size_t file_bytes = std::max<off_t>(lseek(fd, 0, SEEK_END), 0);
  std::string tail(std::min(file_bytes, kMostPageBytes), '\0');
  HEARTH_TRY(ReadAt(fd, file_bytes - tail.size(), std::as_writable_bytes(std::span(tail)), "it"));
  const size_t start = tail.rfind(std::string_view("OggS\0", 5));
  if (start == std::string::npos) return {};
  const std::vector<uint8_t> page(tail.begin() + static_cast<ptrdiff_t>(start), tail.end());
  if (page.size() >= kHeaderBytes && page.size() >= kHeaderBytes + page[kHeaderBytes - 1]) {
    const auto sizes = std::span(page).subspan(kHeaderBytes, page[kHeaderBytes - 1]);
    if (page.size() >= std::accumulate(sizes.begin(), sizes.end(), kHeaderBytes + sizes.size()))
      return {};
  }
  return Fail(ErrorCode::kBadFile, "it ends within a page");
}

Status Mp3Check::Add(const AVPacket& packet) {
  last_.assign(reinterpret_cast<const char*>(packet.data), packet.size);
  Status earlier_gap = std::exchange(gap_, {});
  if (last_.starts_with('\xFF')) {
    has_frames_ = true;
  } else if (has_frames_ && !IsTag(last_)) {
    gap_ = Fail(ErrorCode::kBadFile, "the bytes from {} on are no frames", packet.pos);
  }
  return earlier_gap;
}

Status Mp3Check::End() const {
  if (last_.starts_with('\xFF') && !HoldsWholeFrame(last_))
    return Fail(ErrorCode::kBadFile, "it ends within a frame");
  return last_.size() > kMostPaddingBytes ? gap_ : Status();
}

}  // namespace hearth::libav
