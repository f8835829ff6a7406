// The decoders behind AudioFile. Each borrows its descriptor, and its errors leave out the name.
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

  // About a tenth of a second, interleaved. Empty at the end. Damage that it can get past is
  // reported there.
  virtual Result<std::vector<float>> Read() = 0;

  // Of the samples last read, or else of the first. Joined files may differ.
  virtual AudioFormat format() const = 0;

  virtual std::optional<double> seconds() const = 0;
};

// WAV, FLAC and libsndfile's rarer formats, from a file or, without `seekable`, from a pipe.
Result<std::unique_ptr<AudioDecoder>> OpenWithSndfile(int fd, bool seekable);

// Every link of a chain.
Result<std::unique_ptr<AudioDecoder>> OpenOgg(int fd);

// Null if the file holds no MPEG audio.
std::unique_ptr<AudioDecoder> OpenMp3(int fd, int64_t file_bytes);

// Converts all that `decoder` gives to the format that it starts with.
std::unique_ptr<AudioDecoder> KeepFirstFormat(std::unique_ptr<AudioDecoder> decoder);

}  // namespace hearth
