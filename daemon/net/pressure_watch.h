// Reports memory pressure: the kernel's signal (PSI) that tasks are stalling for lack of memory.
// Belongs to the event loop's thread.
#pragma once

#include <functional>
#include <memory>

#include "daemon/net/event_loop.h"
#include "engine/base/file.h"

namespace hearth {

class PressureWatch {
 public:
  // Watches the file that systemd's MEMORY_PRESSURE_WATCH names, with the threshold in
  // MEMORY_PRESSURE_WRITE. Without that variable, it watches the whole machine.
  PressureWatch(EventLoop& loop, std::function<void()> on_pressure);

  // Polls the pressure. Before Linux 6.5 only root can be woken by it, so any other daemon must
  // call this regularly.
  void Poll() const;

 private:
  void Notice(int status);
  void CheckAverage() const;

  std::function<void()> on_pressure_;
  Path path_;
  UniqueFd file_;
  bool is_stream_ = false;  // A pipe or a socket, rather than one of the kernel's PSI files.
  bool has_own_threshold_ = true;
  UvHandle<uv_poll_t> poll_;  // Declared after the file, so that polling stops before it closes.
};

}  // namespace hearth
