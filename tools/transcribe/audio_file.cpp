#include "tools/transcribe/audio_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace hearth {
namespace {

Result<std::unique_ptr<AudioDecoder>> OpenSeekable(int fd, int64_t file_bytes) {
  std::string magic(4, '\0');
  if (pread(fd, magic.data(), magic.size(), 0) < 0) return ErrnoFailure("read", "it");
  if (magic == "OggS") return OpenOgg(fd);
  // libsndfile takes these for MP3 too, but stops at a length that it only estimates.
  const bool like_mp3 = magic.starts_with("ID3") || magic.starts_with('\xFF');
  if (auto mp3 = like_mp3 ? OpenMp3(fd, file_bytes) : nullptr) return mp3;
  auto other = OpenWithSndfile(fd, /*seekable=*/true);
  // MP3 has no magic of its own, and may start anywhere.
  if (auto mp3 = other || like_mp3 ? nullptr : OpenMp3(fd, file_bytes)) return mp3;
  return other;
}

}  // namespace

Result<AudioFile> AudioFile::Open(const std::string& path, PipeOptions options) {
  if (path == "-") return Open(UniqueFd(dup(STDIN_FILENO)), "standard input", options);
  return Open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path, options);
}

Result<AudioFile> AudioFile::Open(UniqueFd fd, const std::string& name, PipeOptions options) {
  AudioFile file;
  file.name_ = name;
  file.fd_ = std::move(fd);
  struct stat status {};
  if (!file.fd_ || fstat(file.fd_.get(), &status) != 0) return ErrnoFailure("open", name);
  if (S_ISDIR(status.st_mode)) return Fail(ErrorCode::kBadFile, "{} is a folder", name);
  if (!S_ISREG(status.st_mode)) {
    HEARTH_ASSIGN(file.fd_, MakeDecodable(std::move(file.fd_), name, options));
    fstat(file.fd_.get(), &status);
  }
  file.streams_ = !S_ISREG(status.st_mode);
  if (!file.streams_ && status.st_size == 0) return file;
  auto decoder = file.streams_ ? OpenWithSndfile(file.fd_.get(), /*seekable=*/false)
                               : OpenSeekable(file.fd_.get(), status.st_size);
  if (!decoder) {
    return Fail(ErrorCode::kBadFile, "{} is not audio in WAV, FLAC, Ogg or MP3 format: {}", name,
                decoder.error().message);
  }
  file.decoder_ = KeepFirstFormat(std::move(*decoder));
  file.format_ = file.decoder_->format();
  return file;
}

Result<std::vector<float>> AudioFile::Read() {
  if (!decoder_) return {};
  Result<std::vector<float>> samples = decoder_->Read();
  if (!samples) return InContext(name_ + " is damaged", samples.error());
  return samples;
}

}  // namespace hearth
