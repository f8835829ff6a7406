#include "tools/transcribe/audio_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

namespace hearth {
namespace {

// A program that writes to a pipe cannot go back to put the length in the header. It leaves zero,
// or about 2 or 4 GiB.
constexpr sf_count_t kLeastUnknownBytes = 0x7FF00000;

// Until either side ends.
bool Copy(std::string bytes, int from, int to) {
  constexpr size_t kPieceBytes = 64 << 10;
  for (ssize_t count = std::ssize(bytes); count > 0;) {
    if (write(to, bytes.data(), count) != count) return false;
    bytes.resize(kPieceBytes);
    count = read(from, bytes.data(), bytes.size());
    if (count < 0) return false;
  }
  return true;
}

// libsndfile reads WAV from a pipe as it comes, but has to seek in the other formats.
Result<UniqueFd> MakeReadable(UniqueFd source, const std::string& name) {
  std::string magic;
  for (char byte = 0; magic.size() < 4 && read(source.get(), &byte, 1) == 1;) magic += byte;
  if (magic == "RIFF") {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("read", name);
    std::thread([magic, from = std::move(source), to = UniqueFd(ends[1])] {
      Copy(magic, from.get(), to.get());
    }).detach();
    return UniqueFd(ends[0]);
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  UniqueFd copy(file ? dup(fileno(file.get())) : -1);
  if (!copy || !Copy(magic, source.get(), copy.get()) || lseek(copy.get(), 0, SEEK_SET) != 0) {
    return ErrnoFailure("keep a temporary copy of", name);
  }
  return copy;
}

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

}  // namespace

Result<AudioFile> AudioFile::Open(const std::string& path) {
  AudioFile file;
  const std::string& name = file.name_ = path == "-" ? "standard input" : path;
  file.fd_ = UniqueFd(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.fd_ || fstat(file.fd_.get(), &status) != 0) return ErrnoFailure("open", name);
  if (S_ISDIR(status.st_mode)) return Fail(ErrorCode::kBadFile, "{} is a folder", name);
  if (!S_ISREG(status.st_mode)) {
    HEARTH_ASSIGN(file.fd_, MakeReadable(std::move(file.fd_), name));
    fstat(file.fd_.get(), &status);
  }
  const bool seekable = S_ISREG(status.st_mode);
  if (seekable && status.st_size == 0) return file;
  file.info_ = {};
  SNDFILE* decoder = sf_open_fd(file.fd_.get(), SFM_READ, &file.info_, SF_FALSE);
  if (decoder == nullptr) {
    return Fail(ErrorCode::kBadFile, "{} is not audio in WAV, FLAC, Ogg or MP3 format: {}", name,
                sf_strerror(nullptr));
  }
  file.decoder_.reset(decoder, sf_close);
  HEARTH_TRY(file.ReadPastStatedLength(seekable));
  if (seekable && file.info_.frames != SF_COUNT_MAX) {
    file.seconds_ = static_cast<double>(file.info_.frames) / file.rate();
  }
  return file;
}

// If a WAV's header has no true length, what follows it is read as plain samples.
Status AudioFile::ReadPastStatedLength(bool seekable) {
  const int container = info_.format & SF_FORMAT_TYPEMASK;
  const int frame_bytes = BytesOfSample(info_.format) * channels();
  if ((container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) || frame_bytes == 0 ||
      (info_.frames > 0 && (seekable || info_.frames < kLeastUnknownBytes / frame_bytes))) {
    return {};
  }
  sf_count_t start = lseek(fd_.get(), 0, SEEK_CUR);
  if (seekable) lseek(fd_.get(), 0, SEEK_SET);
  info_.format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | (info_.format & SF_FORMAT_SUBMASK);
  SNDFILE* decoder = sf_open_fd(fd_.get(), SFM_READ, &info_, SF_FALSE);
  if (decoder == nullptr) return Fail(ErrorCode::kBadFile, "{}: {}", name_, sf_strerror(nullptr));
  decoder_.reset(decoder, sf_close);
  if (!seekable) return {};
  sf_command(decoder, SFC_SET_RAW_START_OFFSET, &start, sizeof start);
  sf_seek(decoder, 0, SEEK_SET);
  return {};
}

Result<std::vector<float>> AudioFile::Read() {
  if (!decoder_) return {};
  constexpr int kMostFrames = 1 << 16;
  const sf_count_t most = std::min(rate() / 10 + 1, kMostFrames);
  std::vector<float> samples(most * channels());
  samples.resize(sf_readf_float(decoder_.get(), samples.data(), most) * channels());
  if (sf_error(decoder_.get()) == SF_ERR_NO_ERROR) return samples;
  return Fail(ErrorCode::kBadFile, "{} is damaged: {}", name_, sf_strerror(decoder_.get()));
}

}  // namespace hearth
