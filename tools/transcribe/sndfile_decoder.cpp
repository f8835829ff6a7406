#include "tools/transcribe/sndfile_decoder.h"

#include <unistd.h>

#include <algorithm>

namespace hearth {
namespace {

// A program that writes to a pipe cannot go back to put the length in the header. It leaves zero,
// or about 2 or 4 GiB.
constexpr sf_count_t kLeastUnknownBytes = 0x7FF00000;

int BytesOfSample(int format) {
  switch (format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW: return 1;
    case SF_FORMAT_PCM_16: return 2;
    case SF_FORMAT_PCM_24: return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT: return 4;
    case SF_FORMAT_DOUBLE: return 8;
    default: return 0;
  }
}

// As the header has it. libsndfile's count of frames is cut down to the file's size.
sf_count_t StatedDataBytes(SNDFILE* wav) {
  SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(wav, &chunk);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == 0 ? chunk.datalen : 0;
}

// libsndfile closes the descriptor of a file that it refuses, even a borrowed one.
SNDFILE* OpenCopy(int fd, bool seekable, SF_INFO& info) {
  if (seekable) lseek(fd, 0, SEEK_SET);
  return sf_open_fd(dup(fd), SFM_READ, &info, SF_TRUE);
}

// What follows a WAV's header, which has just been read, as plain samples.
Result<std::unique_ptr<AudioDecoder>> OpenPastHeader(int fd, bool seekable, SF_INFO info) {
  sf_count_t start = lseek(fd, 0, SEEK_CUR);
  info.format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | (info.format & SF_FORMAT_SUBMASK);
  SNDFILE* file = OpenCopy(fd, seekable, info);
  if (file != nullptr && seekable) {
    sf_command(file, SFC_SET_RAW_START_OFFSET, &start, sizeof start);
    sf_seek(file, 0, SEEK_SET);
  }
  return SndfileDecoder::Adopt(file, info);
}

}  // namespace

Result<std::unique_ptr<AudioDecoder>> SndfileDecoder::Adopt(SNDFILE* file, const SF_INFO& info,
                                                            sf_count_t promised) {
  if (file == nullptr) return Fail(ErrorCode::kBadFile, "{}", sf_strerror(nullptr));
  return std::unique_ptr<AudioDecoder>(new SndfileDecoder(file, info, promised));
}

std::optional<double> SndfileDecoder::seconds() const {
  if (info_.seekable == 0 || info_.frames == SF_COUNT_MAX) return std::nullopt;
  return SecondsOf(info_.frames);
}

Result<std::vector<float>> SndfileDecoder::Read() {
  constexpr int kMostFrames = 1 << 16;
  const sf_count_t most = std::min(info_.samplerate / 10 + 1, kMostFrames);
  std::vector<float> samples(most * info_.channels);
  const sf_count_t frames = sf_readf_float(file_.get(), samples.data(), most);
  if (sf_error(file_.get()) != SF_ERR_NO_ERROR) {
    return Fail(ErrorCode::kBadFile, "{}", sf_strerror(file_.get()));
  }
  frames_read_ += frames;
  // A converter that writes to a pipe states the length that it expects, which may be a little off.
  if (frames == 0 && frames_read_ + most < promised_) {
    return Fail(ErrorCode::kBadFile, "it ends after {:.1f} of the {:.1f} seconds in its header",
                SecondsOf(frames_read_), SecondsOf(promised_));
  }
  samples.resize(frames * info_.channels);
  return samples;
}

Result<std::unique_ptr<AudioDecoder>> OpenWithSndfile(int fd, bool seekable) {
  SF_INFO info{};
  SNDFILE* file = OpenCopy(fd, seekable, info);
  const int container = info.format & SF_FORMAT_TYPEMASK;
  const int frame_bytes = BytesOfSample(info.format) * info.channels;
  if (file == nullptr || (container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) ||
      frame_bytes == 0) {
    const bool states_length = container == SF_FORMAT_FLAC && info.frames != SF_COUNT_MAX;
    return SndfileDecoder::Adopt(file, info, states_length ? info.frames : 0);
  }
  const sf_count_t stated = StatedDataBytes(file);
  const bool unknown = stated >= kLeastUnknownBytes;
  auto wav = SndfileDecoder::Adopt(file, info, unknown ? 0 : stated / frame_bytes);
  if (info.frames == 0 && (unknown || stated == 0)) return OpenPastHeader(fd, seekable, info);
  if (unknown && !seekable) return OpenPastHeader(fd, seekable, info);
  return wav;
}

}  // namespace hearth
