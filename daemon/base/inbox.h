// Buffers the input that follows a request, audio or text, between the event loop, which receives
// it, and the scheduler.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "ipc/framing.h"

namespace hearth {

class Inbox {
 public:
  struct Piece {
    std::string bytes;
    bool last;
  };

  // Returns false if the buffer would exceed kAudioAheadBytes, or the input has already ended.
  bool Put(std::string_view bytes, bool last) {
    const std::lock_guard lock(mutex_);
    if (ended_ || bytes_.size() + bytes.size() > ipc::kAudioAheadBytes) return false;
    bytes_ += bytes;
    ended_ = last;
    return true;
  }

  // Returns only whole units, such as audio frames. A partial one at the very end is dropped.
  Piece Take(size_t most_units, size_t unit_bytes) {
    const std::lock_guard lock(mutex_);
    std::string bytes =
        bytes_.substr(0, std::min(most_units, bytes_.size() / unit_bytes) * unit_bytes);
    bytes_.erase(0, bytes.size());
    return {std::move(bytes), ended_ && bytes_.size() < unit_bytes};
  }

 private:
  std::mutex mutex_;
  std::string bytes_;
  bool ended_ = false;
};

}  // namespace hearth
