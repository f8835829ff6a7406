#include "tools/audio/audio_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/audio/wav_decoder.h"

namespace hearth {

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
  const bool is_pipe = !S_ISREG(status.st_mode);
  if (!is_pipe) lseek(file.fd_.get(), 0, SEEK_SET);
  ByteSource source(file.fd_.get(), is_pipe ? options.stop : -1);
  std::string head;
  auto decoder =
      OpenWav(source, is_pipe ? std::nullopt : std::optional<uint64_t>(status.st_size), head);
  if (!decoder) return InContext(name, decoder.error());
  if (head.empty()) return file;
  file.streams_ = is_pipe && *decoder != nullptr;
  if (*decoder == nullptr) {
    HEARTH_REQUIRE(
        !is_pipe || !options.live,
        "--live needs WAV on a pipe, and {} is not uncompressed WAV; sox or ffmpeg can convert it",
        name);
    const Result<const Codecs*> codecs = LoadCodecs();
    if (!codecs) return InContext(name + " is not uncompressed WAV", codecs.error());
    if (is_pipe) {
      Result<UniqueFd> copy = source.Spool(std::move(head));
      if (!copy) return InContext(name, copy.error());
      file.fd_ = std::move(*copy);
    }
    decoder = (*codecs)->open_decoder(file.fd_.get());
    if (!decoder)
      return InContext(name + " is not audio in WAV, FLAC, Ogg, MP3, M4A or WebM format",
                       decoder.error());
  }
  file.decoder_ = std::move(*decoder);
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
