#include "daemon/net/event_loop.h"

#include <algorithm>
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
  return self;
}

Status EventLoop::OnSignal(int number, std::function<void()> action) {
  signal_actions_[number] = std::move(action);
  HEARTH_ASSIGN(auto watcher, Open(this, uv_signal_init));
  signals_.push_back(std::move(watcher));
  const uv_signal_cb act = [](uv_signal_t* handle, int raised) {
    static_cast<EventLoop*>(handle->data)->signal_actions_[raised]();
  };
  uv_signal_start(signals_.back().get(), act, number);
  return {};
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

// uv_timer_init cannot fail.
Timer::Timer(EventLoop& loop, std::function<void()> action)
    : action_(std::move(action)), handle_(*loop.Open(this, uv_timer_init)) {}

void Timer::Start(std::chrono::nanoseconds delay) {
  const uv_timer_cb act = [](uv_timer_t* handle) { static_cast<Timer*>(handle->data)->action_(); };
  // At least one, since libuv would never leave a timer that starts itself at once.
  const int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(delay).count();
  uv_timer_start(handle_.get(), act, std::max<int64_t>(milliseconds, 1), /*repeat=*/0);
}

}  // namespace hearth
