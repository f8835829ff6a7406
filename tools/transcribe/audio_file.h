// An audio file or a pipe, decoded as it is read.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tools/transcribe/audio_decoder.h"
#include "tools/transcribe/pipe.h"

namespace hearth {

class AudioFile {
 public:
  // "-" is standard input. No bytes at all are no samples.
  static Result<AudioFile> Open(const std::string& path, PipeOptions options = {});
  // `name` is for messages.
  static Result<AudioFile> Open(UniqueFd fd, const std::string& name, PipeOptions options = {});

  int rate() const { return format_.rate; }
  int channels() const { return format_.channels; }
  // Unknown if it streams.
  std::optional<double> seconds() const { return decoder_ ? decoder_->seconds() : std::nullopt; }
  // Whether it is read from a pipe as it comes.
  bool streams() const { return streams_; }

  // About a tenth of a second, interleaved. Empty at the end. Damage fails after all that can be
  // decoded.
  Result<std::vector<float>> Read();

 private:
  std::string name_;
  UniqueFd fd_;
  std::unique_ptr<AudioDecoder> decoder_;
  AudioFormat format_;
  bool streams_ = false;
};

}  // namespace hearth
