// An audio file or a pipe, decoded as it is read.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tools/audio/codecs.h"

namespace hearth {

struct PipeOptions {
  bool live = false;  // Refuses a format that cannot be decoded before the pipe ends.
  int stop = -1;  // Once this descriptor is readable, a WAV stream ends after the buffered bytes.
};

class AudioFile {
 public:
  // "-" is standard input. Empty input is not an error, and has no samples.
  static Result<AudioFile> Open(const std::string& path, PipeOptions options = {});
  // `name` is used in error messages.
  static Result<AudioFile> Open(UniqueFd fd, const std::string& name, PipeOptions options = {});

  int rate() const { return format_.rate; }
  int channels() const { return format_.channels; }
  // The duration, which is unknown if the audio streams.
  std::optional<double> seconds() const { return decoder_ ? decoder_->seconds() : std::nullopt; }
  // Whether the audio is decoded from a pipe as it arrives.
  bool streams() const { return streams_; }

  // Returns about a tenth of a second of interleaved samples, or none at the end. For a damaged
  // file, it fails only after returning everything that can be decoded.
  Result<std::vector<float>> Read();

 private:
  std::string name_;
  UniqueFd fd_;
  std::unique_ptr<AudioDecoder> decoder_;
  AudioFormat format_;
  bool streams_ = false;
};

}  // namespace hearth
