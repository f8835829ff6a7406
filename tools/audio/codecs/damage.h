// Finds the damage that FFmpeg passes over in silence, so that half a recording is not taken for
// all of it.
#pragma once

#include "tools/audio/codecs/libav.h"

namespace hearth::libav {

Status CheckLength(double decoded_seconds, std::optional<double> stated_seconds);

Status CheckLastOggPage(int fd);

// An MP3's packets are its frames, each with any bytes before it that are no frame.
class Mp3Check {
 public:
  Status Add(const AVPacket& packet);
  Status End() const;

 private:
  std::string last_;
  Status gap_;  // In the last packet. It is only padding if no other follows.
  bool has_frames_ = false;
};

}  // namespace hearth::libav
