// libuv's loop, and a way for other threads to reach it.
#pragma once

#include <uv.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

// libuv keeps using a handle's memory until its close callback has run.
struct CloseUvHandle {
  template <class T>
  void operator()(T* handle) const {
    uv_close(reinterpret_cast<uv_handle_t*>(handle),
             [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
  }
};

template <class T>
using UvHandle = std::unique_ptr<T, CloseUvHandle>;

class EventLoop {
 public:
  static Result<std::unique_ptr<EventLoop>> Create();

  // Every handle must have been destroyed, and no thread may post any more tasks.
  ~EventLoop();

  // Calls `init`, one of libuv's uv_*_init functions. `owner` becomes the handle's `data`.
  template <class T, class... Parameters, class... Arguments>
  Result<UvHandle<T>> Open(void* owner, int (*init)(uv_loop_t*, T*, Parameters...),
                           Arguments... arguments) {
    auto handle = std::make_unique<T>();
    if (const int error = init(loop_.get(), handle.get(), arguments...); error != 0) {
      return Fail(ErrorCode::kResourceExhausted, "cannot watch for events: {}", uv_strerror(error));
    }
    handle->data = owner;
    return UvHandle<T>(handle.release());
  }

  // Any thread may post. Tasks run on the loop, in order, and must not throw.
  void Post(std::function<void()> task);

  // `action` runs on the loop, and only during Run.
  Status OnSignal(int number, std::function<void()> action);

  // Blocks until Stop.
  void Run();
  void Stop() { uv_stop(loop_.get()); }

 private:
  EventLoop() = default;
  void RunPosted();

  std::unique_ptr<uv_loop_t> loop_;
  std::vector<UvHandle<uv_signal_t>> signals_;
  std::map<int, std::function<void()>> signal_actions_;
  UvHandle<uv_async_t> wakeup_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
};

// A one-shot timer that calls a function on the loop. Starting it again replaces the pending call.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> action);
  Timer(const Timer&) = delete;

  void Start(std::chrono::nanoseconds delay);
  void Stop() { uv_timer_stop(handle_.get()); }

 private:
  std::function<void()> action_;
  UvHandle<uv_timer_t> handle_;
};

}  // namespace hearth
