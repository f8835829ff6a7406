// Hears from the kernel when tasks stall for lack of memory. Belongs to the loop's thread.
#pragma once

#include <functional>
#include <memory>

#include "daemon/net/event_loop.h"
#include "engine/base/file.h"

namespace hearth {

class PressureWatch {
 public:
  // It watches what systemd's MEMORY_PRESSURE_WATCH names, or else the whole machine.
  PressureWatch(EventLoop& loop, std::function<void()> on_pressure);

  // Before Linux 6.5 only root may be woken for it. Any other daemon looks when this is called.
  void Look() const;

 private:
  void Notice(int status);
  void CheckAverage() const;

  std::function<void()> on_pressure_;
  Path path_;
  UniqueFd file_;
  bool is_pipe_ = false;
  UvHandle<uv_poll_t> poll_;  // After the file, so that it stops first.
};

}  // namespace hearth
