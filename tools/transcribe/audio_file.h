// An audio file or a pipe, decoded as it is read.
#pragma once

#include <sndfile.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file.h"

namespace hearth {

class AudioFile {
 public:
  // "-" is standard input. No bytes at all are no samples.
  static Result<AudioFile> Open(const std::string& path);

  int rate() const { return info_.samplerate; }
  int channels() const { return info_.channels; }
  // Unknown for a pipe.
  std::optional<double> seconds() const { return seconds_; }

  // Up to a tenth of a second, interleaved. Empty at the end.
  Result<std::vector<float>> Read();

 private:
  Status ReadPastStatedLength(bool seekable);

  std::string name_;
  UniqueFd fd_;
  std::shared_ptr<SNDFILE> decoder_;
  SF_INFO info_{.samplerate = 16000, .channels = 1};
  std::optional<double> seconds_;
};

}  // namespace hearth
