// libsndfile stops at the end of an Ogg chain's first link, so it is shown one link at a time.
#include <ogg/ogg.h>
#include <unistd.h>

#include <algorithm>

#include "tools/transcribe/sndfile_decoder.h"

namespace hearth {
namespace {

// A range of a file's bytes, which libsndfile takes for a whole file.
struct Link {
  int fd;
  sf_count_t start;
  sf_count_t bytes = 0;
  sf_count_t position = 0;
};

struct Chain {
  std::vector<Link> links;
  Status damage;
};

// Many recorders never mark the last page, so only a broken page counts as damage.
Chain FindLinks(int fd) {
  constexpr int kPieceBytes = 64 << 10;
  ogg_sync_state state;
  ogg_sync_init(&state);
  const std::unique_ptr<ogg_sync_state, int (*)(ogg_sync_state*)> clears(&state, ogg_sync_clear);
  Chain chain;
  sf_count_t fed = 0, passed = 0;
  bool began = false, ended = false;  // What the last page did to its stream.
  for (ogg_page page;;) {
    const sf_count_t bytes = ogg_sync_pageseek(&state, &page);
    if (bytes > 0) {
      const bool begins = ogg_page_bos(&page) != 0;
      if (chain.links.empty() || (begins && !began)) chain.links.push_back({fd, passed});
      began = begins;
      ended = ogg_page_eos(&page) != 0;
      passed += bytes;
      chain.links.back().bytes = passed - chain.links.back().start;
    } else if (bytes < 0) {
      if (!ended && chain.damage)
        chain.damage = Fail(ErrorCode::kBadFile, "the page at byte {} is broken", passed);
      passed -= bytes;
    } else {
      const ssize_t count = pread(fd, ogg_sync_buffer(&state, kPieceBytes), kPieceBytes, fed);
      if (count <= 0) break;
      ogg_sync_wrote(&state, count);
      fed += count;
    }
  }
  if (!ended && passed < fed) chain.damage = Fail(ErrorCode::kBadFile, "it ends within a page");
  return chain;
}

// `link` must outlast the result.
Result<std::unique_ptr<AudioDecoder>> OpenLink(Link& link) {
  SF_VIRTUAL_IO io{.get_filelen = [](void* self) { return static_cast<Link*>(self)->bytes; },
                   .seek =
                       [](sf_count_t offset, int whence, void* self) {
                         Link& range = *static_cast<Link*>(self);
                         if (whence != SEEK_SET)
                           offset += whence == SEEK_CUR ? range.position : range.bytes;
                         return range.position = std::clamp<sf_count_t>(offset, 0, range.bytes);
                       },
                   .read =
                       [](void* data, sf_count_t most, void* self) {
                         Link& range = *static_cast<Link*>(self);
                         most = std::min(most, range.bytes - range.position);
                         const sf_count_t count = std::max<ssize_t>(
                             0, pread(range.fd, data, most, range.start + range.position));
                         range.position += count;
                         return count;
                       },
                   .tell = [](void* self) { return static_cast<Link*>(self)->position; }};
  link.position = 0;
  SF_INFO info{};
  SNDFILE* file = sf_open_virtual(&io, SFM_READ, &info, &link);
  return SndfileDecoder::Adopt(file, info);
}

class OggDecoder final : public AudioDecoder {
 public:
  explicit OggDecoder(Chain chain) : chain_(std::move(chain)) {
    for (Link& link : chain_.links) {
      if (const auto decoder = OpenLink(link)) seconds_ += (*decoder)->seconds().value_or(0);
    }
  }

  Status OpenNextLink() {
    HEARTH_ASSIGN(current_, OpenLink(chain_.links[next_++]));
    return {};
  }

  Result<std::vector<float>> Read() override {
    for (;;) {
      HEARTH_ASSIGN(std::vector<float> samples, current_->Read());
      if (!samples.empty()) return samples;
      if (next_ == chain_.links.size()) break;
      HEARTH_TRY(OpenNextLink());
    }
    HEARTH_TRY(chain_.damage);
    return {};
  }

  AudioFormat format() const override { return current_->format(); }
  std::optional<double> seconds() const override { return seconds_; }

 private:
  Chain chain_;
  size_t next_ = 0;
  std::unique_ptr<AudioDecoder> current_;
  double seconds_ = 0;
};

}  // namespace

Result<std::unique_ptr<AudioDecoder>> OpenOgg(int fd) {
  Chain chain = FindLinks(fd);
  if (chain.links.empty()) return Fail(ErrorCode::kBadFile, "it has no whole page of Ogg");
  auto decoder = std::make_unique<OggDecoder>(std::move(chain));
  HEARTH_TRY(decoder->OpenNextLink());
  return decoder;
}

}  // namespace hearth
