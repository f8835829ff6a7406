// Hears from the kernel when tasks stall for lack of memory. Belongs to the loop's thread.
#pragma once

#include <functional>
#include <memory>

#include "daemon/net/event_loop.h"
#include "engine/base/file.h"

namespace hearth {

class PressureWatch {
 public:
  // It watches what systemd's MEMORY_PRESSURE_WATCH names, with the threshold of its
  // MEMORY_PRESSURE_WRITE, or else the whole machine.
  PressureWatch(EventLoop& loop, std::function<void()> on_pressure);

  // Before Linux 6.5 only root may be woken for it. Any other daemon looks when this is called.
  void Look() const;

 private:
  void Notice(int status);
  void CheckAverage() const;

  std::function<void()> on_pressure_;
  Path path_;
  UniqueFd file_;
  bool is_stream_ = false;  // A pipe or a socket, rather than a file of the kernel's.
  bool has_own_threshold_ = true;
  UvHandle<uv_poll_t> poll_;  // After the file, so that it stops first.
};

}  // namespace hearth
