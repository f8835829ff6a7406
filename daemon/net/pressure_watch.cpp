#include "daemon/net/pressure_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace hearth {
namespace {

// A tenth of the time, over the shortest window that needs no privilege.
constexpr char kTrigger[] = "some 200000 2000000";
constexpr double kStalledPercent = 10;

}  // namespace

PressureWatch::PressureWatch(EventLoop& loop, std::function<void()> on_pressure)
    : on_pressure_(std::move(on_pressure)) {
  const char* named = std::getenv("MEMORY_PRESSURE_WATCH");
  path_ = named != nullptr ? named : "/proc/pressure/memory";
  std::error_code unknown;
  is_pipe_ = std::filesystem::is_fifo(path_, unknown);
  file_ = UniqueFd(open(path_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!file_ || (!is_pipe_ && write(file_.get(), kTrigger, sizeof kTrigger) < 0)) return;
  auto poll = loop.Open(this, uv_poll_init, file_.get());
  if (!poll) return;
  poll_ = std::move(*poll);
  uv_poll_start(poll_.get(), is_pipe_ ? UV_READABLE : UV_PRIORITIZED,
                [](uv_poll_t* handle, int status, int) {
                  static_cast<PressureWatch*>(handle->data)->Notice(status);
                });
}

void PressureWatch::Notice(int status) {
  if (status < 0) return poll_.reset();
  if (!is_pipe_) return CheckAverage();
  char ignored[256];
  while (read(file_.get(), ignored, sizeof ignored) > 0) {
  }
  on_pressure_();
}

void PressureWatch::Look() const {
  if (!poll_) CheckAverage();
}

// A trigger also fires for one short stall, which is no reason to lose every cache.
void PressureWatch::CheckAverage() const {
  double percent = 0;
  std::sscanf(ReadFile(path_).value_or("").c_str(), "some avg10=%lf", &percent);
  if (percent >= kStalledPercent) on_pressure_();
}

}  // namespace hearth
