#include "daemon/net/event_loop.h"

#include <csignal>
#include <utility>

namespace hearth {

Result<std::unique_ptr<EventLoop>> EventLoop::Create() {
  auto loop = std::make_unique<uv_loop_t>();
  if (const int error = uv_loop_init(loop.get()); error != 0) {
    return Fail(ErrorCode::kResourceExhausted, "cannot start the loop: {}", uv_strerror(error));
  }
  std::unique_ptr<EventLoop> self(new EventLoop);
  self->loop_ = std::move(loop);
  const uv_async_cb wake = [](uv_async_t* handle) {
    static_cast<EventLoop*>(handle->data)->RunPosted();
  };
  HEARTH_ASSIGN(self->wakeup_, self->Open(self.get(), uv_async_init, wake));
  const uv_signal_cb stop = [](uv_signal_t* handle, int) { uv_stop(handle->loop); };
  for (const int number : {SIGTERM, SIGINT}) {
    HEARTH_ASSIGN(auto watcher, self->Open(self.get(), uv_signal_init));
    uv_signal_start(watcher.get(), stop, number);
    self->signals_.push_back(std::move(watcher));
  }
  return self;
}

EventLoop::~EventLoop() {
  signals_.clear();
  wakeup_.reset();
  uv_run(loop_.get(), UV_RUN_DEFAULT);  // Only close callbacks are left.
  uv_loop_close(loop_.get());
}

void EventLoop::Post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(task));
  }
  uv_async_send(wakeup_.get());
}

void EventLoop::Run() { uv_run(loop_.get(), UV_RUN_DEFAULT); }

void EventLoop::RunPosted() {
  std::vector<std::function<void()>> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(posted_);
  }
  for (const auto& task : tasks) task();
}

}  // namespace hearth
