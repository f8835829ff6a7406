// MP3 need not state its length, and one that does may have others joined to it. So the frames are
// counted first, and then decoded until there are no more.
#include <mpg123.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "tools/transcribe/audio_decoder.h"

namespace hearth {
namespace {

// Any file has bytes that look like a frame, but hardly so many frames with nothing between.
constexpr int kConvincingRun = 8;

// More than this after the last frame, and no tag, is audio that was lost.
constexpr int64_t kMostPaddingBytes = 64 << 10;

// libmpg123 looks for a frame a byte at a time, which would take minutes on a film.
constexpr int kMostSearchedBytes = 256 << 10;

using Handle = std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)>;

Handle OpenHandle(int fd, bool trims_padding) {
  Handle handle(mpg123_new(nullptr, nullptr), mpg123_delete);
  if (!handle) return handle;
  mpg123_param(handle.get(), MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_SKIP_ID3V2, 0);
  mpg123_param(handle.get(), trims_padding ? MPG123_ADD_FLAGS : MPG123_REMOVE_FLAGS, MPG123_GAPLESS,
               0);
  mpg123_param(handle.get(), MPG123_RESYNC_LIMIT, kMostSearchedBytes, 0);
  mpg123_format_none(handle.get());
  mpg123_format2(handle.get(), 0, MPG123_MONO | MPG123_STEREO, MPG123_ENC_FLOAT_32);
  if (lseek(fd, 0, SEEK_SET) != 0 || mpg123_open_fd(handle.get(), fd) != MPG123_OK) handle.reset();
  return handle;
}

std::string BytesAt(int fd, int64_t offset) {
  std::string bytes(8, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(fd, bytes.data(), bytes.size(), offset)));
  return bytes;
}

bool IsTag(const std::string& bytes) {
  return std::ranges::any_of(std::array{"ID3", "TAG", "APETAGEX", "LYRICS"},
                             [&](const char* magic) { return bytes.starts_with(magic); });
}

struct Survey {
  double seconds = 0;
  Status damage;
};

std::optional<Survey> SurveyFrames(int fd, int64_t file_bytes) {
  const Handle handle = OpenHandle(fd, /*trims_padding=*/false);
  if (!handle) return std::nullopt;
  Survey survey;
  int64_t frames = 0, stated_frames = 0, run = 0, first = 0, end = 0, in_runs = 0;
  for (mpg123_frameinfo frame{};; ++frames) {
    const int outcome = mpg123_framebyframe_next(handle.get());
    if (outcome != MPG123_OK && outcome != MPG123_NEW_FORMAT) break;
    if (mpg123_info(handle.get(), &frame) != MPG123_OK) break;
    const int64_t start = mpg123_framepos(handle.get());
    if (frames == 0) {
      first = start;
      // Without a size to estimate it from, the length is that of a Xing header, or 1.
      mpg123_set_filesize(handle.get(), -1);
      stated_frames = mpg123_framelength(handle.get());
    } else if (start != end && in_runs > 0 && survey.damage && !IsTag(BytesAt(fd, end))) {
      survey.damage = Fail(ErrorCode::kBadFile, "bytes {} to {} are no frames", end, start);
    }
    if (in_runs == 0 && start - first > kMostSearchedBytes) return std::nullopt;
    run = start == end ? run + 1 : 1;
    if (run >= kConvincingRun) ++in_runs;
    end = start + frame.framesize;
    survey.seconds +=
        static_cast<double>(mpg123_spf(handle.get())) / static_cast<double>(frame.rate);
  }
  const bool is_short_clip = frames > 1 && run == frames && end == file_bytes;
  if (in_runs * 2 <= frames - kConvincingRun || (in_runs == 0 && !is_short_clip))
    return std::nullopt;

  const std::string rest = BytesAt(fd, end);
  if (frames < stated_frames) {
    survey.damage = Fail(ErrorCode::kBadFile, "it has {} of the {} frames in its header", frames,
                         stated_frames);
  } else if (rest.starts_with('\xFF')) {
    survey.damage = Fail(ErrorCode::kBadFile, "it ends within a frame");
  } else if (file_bytes - end > kMostPaddingBytes && !IsTag(rest)) {
    survey.damage = Fail(ErrorCode::kBadFile, "bytes {} to {} are no frames", end, file_bytes);
  }
  return survey;
}

class Mp3Decoder final : public AudioDecoder {
 public:
  Mp3Decoder(Handle handle, Survey survey)
      : handle_(std::move(handle)), survey_(std::move(survey)) {
    UpdateFormat();
  }

  Result<std::vector<float>> Read() override {
    for (;;) {
      if (outcome_ == MPG123_NEW_FORMAT) {
        UpdateFormat();
      } else if (outcome_ != MPG123_OK) {
        break;
      }
      std::vector<float> samples(static_cast<size_t>(format_.rate / 10) * format_.channels);
      size_t bytes = 0;
      outcome_ = mpg123_read(handle_.get(), samples.data(), samples.size() * sizeof(float), &bytes);
      samples.resize(bytes / sizeof(float));
      if (!samples.empty()) return samples;
    }
    HEARTH_TRY(survey_.damage);
    if (outcome_ == MPG123_DONE) return {};
    return Fail(ErrorCode::kBadFile, "{}", mpg123_strerror(handle_.get()));
  }

  AudioFormat format() const override { return format_; }
  std::optional<double> seconds() const override { return survey_.seconds; }

 private:
  void UpdateFormat() {
    long rate = 0;
    int channels = 0;
    if (mpg123_getformat(handle_.get(), &rate, &channels, nullptr) == MPG123_OK) {
      format_ = {static_cast<int>(rate), channels};
    }
  }

  const Handle handle_;
  const Survey survey_;
  AudioFormat format_;
  int outcome_ = MPG123_OK;  // Of the last read. It applies after the samples that came with it.
};

}  // namespace

std::unique_ptr<AudioDecoder> OpenMp3(int fd, int64_t file_bytes) {
  std::optional<Survey> survey = SurveyFrames(fd, file_bytes);
  if (!survey) return nullptr;
  Handle handle = OpenHandle(fd, /*trims_padding=*/true);
  return handle ? std::make_unique<Mp3Decoder>(std::move(handle), std::move(*survey)) : nullptr;
}

}  // namespace hearth
