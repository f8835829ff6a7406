#include "daemon/net/pressure_watch.h"

#include <fcntl.h>
#include <resolv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "ipc/socket.h"

namespace hearth {
namespace {

// A tenth of the time, over the shortest window that needs no privilege.
constexpr char kTrigger[] = "some 200000 2000000";
constexpr double kStalledPercent = 10;

std::string FromBase64(const char* text) {
  std::string bytes(std::strlen(text), '\0');
  bytes.resize(
      std::max(0, b64_pton(text, reinterpret_cast<unsigned char*>(bytes.data()), bytes.size())));
  return bytes;
}

}  // namespace

PressureWatch::PressureWatch(EventLoop& loop, std::function<void()> on_pressure)
    : on_pressure_(std::move(on_pressure)) {
  const char* named = std::getenv("MEMORY_PRESSURE_WATCH");
  path_ = named != nullptr ? named : "/proc/pressure/memory";
  std::error_code unknown;
  const bool is_socket = std::filesystem::is_socket(path_, unknown);
  is_stream_ = is_socket || std::filesystem::is_fifo(path_, unknown);
  file_ = UniqueFd(is_socket ? ipc::ConnectTo(path_)
                             : open(path_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  const char* given = named != nullptr ? std::getenv("MEMORY_PRESSURE_WRITE") : nullptr;
  has_own_threshold_ = given == nullptr;
  const std::string trigger = given != nullptr ? FromBase64(given)
                              : is_stream_     ? ""
                                               : std::string(kTrigger, sizeof kTrigger);
  if (!file_ || (!trigger.empty() && write(file_.get(), trigger.data(), trigger.size()) < 0))
    return;
  auto poll = loop.Open(this, uv_poll_init, file_.get());
  if (!poll) return;
  poll_ = std::move(*poll);
  uv_poll_start(poll_.get(), is_stream_ ? UV_READABLE : UV_PRIORITIZED,
                [](uv_poll_t* handle, int status, int) {
                  static_cast<PressureWatch*>(handle->data)->Notice(status);
                });
}

void PressureWatch::Notice(int status) {
  if (status < 0) return poll_.reset();
  if (!is_stream_) return has_own_threshold_ ? CheckAverage() : on_pressure_();
  char ignored[256];
  ssize_t count = 0;
  bool heard = false;
  while ((count = read(file_.get(), ignored, sizeof ignored)) > 0) heard = true;
  // A socket that was closed stays readable.
  if (count == 0) poll_.reset();
  if (heard) on_pressure_();
}

void PressureWatch::Poll() const {
  if (!poll_ && !is_stream_) CheckAverage();
}

// A trigger also fires for one short stall, which is no reason to lose every cache.
void PressureWatch::CheckAverage() const {
  double percent = 0;
  std::sscanf(ReadFile(path_).value_or("").c_str(), "some avg10=%lf", &percent);
  if (percent >= kStalledPercent) on_pressure_();
}

}  // namespace hearth
