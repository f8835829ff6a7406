// Buffers a transcription's audio between the event loop, which receives it, and the scheduler.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "ipc/framing.h"

namespace hearth {

class AudioInbox {
 public:
  struct Piece {
    std::string pcm;
    bool last;
  };

  // Returns false if the buffer would exceed kAudioAheadBytes, or the audio has already ended.
  bool Put(std::string_view pcm, bool last) {
    const std::lock_guard lock(mutex_);
    if (ended_ || pcm_.size() + pcm.size() > ipc::kAudioAheadBytes) return false;
    pcm_ += pcm;
    ended_ = last;
    return true;
  }

  // Returns only whole audio frames. A partial frame at the very end of the audio is dropped.
  Piece Take(size_t most_frames, size_t frame_bytes) {
    const std::lock_guard lock(mutex_);
    std::string pcm =
        pcm_.substr(0, std::min(most_frames, pcm_.size() / frame_bytes) * frame_bytes);
    pcm_.erase(0, pcm.size());
    return {std::move(pcm), ended_ && pcm_.size() < frame_bytes};
  }

 private:
  std::mutex mutex_;
  std::string pcm_;
  bool ended_ = false;
};

}  // namespace hearth
