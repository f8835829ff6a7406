// The decoders behind AudioFile. A decoder does not own its descriptor, and its error messages do
// not include the file's name.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

struct AudioFormat {
  int rate = 16000;
  int channels = 1;

  bool operator==(const AudioFormat&) const = default;
};

class AudioDecoder {
 public:
  virtual ~AudioDecoder() = default;

  // Returns about a tenth of a second of interleaved samples, or none at the end. Damage that the
  // decoder can skip is reported only at the end.
  virtual Result<std::vector<float>> Read() = 0;

  // The format of the samples that were read last, or before any Read, of the first samples. It can
  // change where files were concatenated.
  virtual AudioFormat format() const = 0;

  virtual std::optional<double> seconds() const = 0;
};

// WAV, FLAC and libsndfile's rarer formats, from a file or, without `seekable`, from a pipe.
Result<std::unique_ptr<AudioDecoder>> OpenWithSndfile(int fd, bool seekable);

// Decodes every stream of a chained Ogg file.
Result<std::unique_ptr<AudioDecoder>> OpenOgg(int fd);

// Null if the file holds no MPEG audio.
std::unique_ptr<AudioDecoder> OpenMp3(int fd, int64_t file_bytes);

// Wraps `decoder` so that all of its samples are converted to the format that it starts with.
std::unique_ptr<AudioDecoder> KeepFirstFormat(std::unique_ptr<AudioDecoder> decoder);

}  // namespace hearth
