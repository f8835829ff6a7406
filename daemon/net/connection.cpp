#include "daemon/net/connection.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "daemon/names.h"
#include "engine/base/log.h"
#include "ipc/socket.h"

namespace hearth {
namespace {

constexpr size_t kMaxOpenRequests = 64;

// A descriptor arrives with the start of its frame, so one can be waiting as the next comes.
constexpr size_t kMaxUnclaimedFiles = 2;

// With more than this unsent beyond the kernel's own buffer, the client has stopped reading.
constexpr size_t kStallBytes = 64 << 10;

// A client says Hello as soon as it has connected.
constexpr std::chrono::seconds kGreetingTime(10);

bool TakesFile(const ipc::Request& request) {
  const auto& inputs = request.run().inputs();
  return request.has_add_model() || request.has_back_up() || request.has_restore() ||
         std::any_of(inputs.begin(), inputs.end(),
                     [](const auto& input) { return input.has_offset(); });
}

}  // namespace

Connection::Connection(EventLoop& loop, CallHandler& handler, UniqueFd socket,
                       std::shared_ptr<Peer> peer, ActForCallback act_for, ClosedCallback on_closed)
    : loop_(loop),
      handler_(handler),
      act_for_(std::move(act_for)),
      on_closed_(std::move(on_closed)),
      socket_(std::move(socket)),
      peer_(std::move(peer)) {}

// Every entry from the loop comes through here. It keeps the connection alive while it closes,
// and makes running out of memory cost only this client.
template <class Action>
void Connection::Guarded(const Action& action) {
  const auto self = shared_from_this();
  try {
    if (state_ != State::kClosed) action();
    Advance();
    if (on_quiet_ && state_ != State::kClosed && !busy()) on_quiet_();
  } catch (const std::bad_alloc&) {
    Close();
  }
}

Status Connection::Start() {
  deadline_timer_.emplace(loop_,
                          [this] { state_ == State::kGreeting ? DropIfSilent() : ExpireCalls(); });
  deadline_timer_->Start(kGreetingTime);
  HEARTH_ASSIGN(poll_, loop_.Open(this, uv_poll_init, socket_.get()));
  peer_->deliver = [&loop = loop_, weak = weak_from_this()](ipc::Event event) {
    loop.Post([weak, event = std::move(event)] {
      if (const auto self = weak.lock()) self->Guarded([&] { self->Deliver(event); });
    });
  };
  Watch();
  return {};
}

void Connection::Abort(ipc::Error::Code code, const std::string& reason) {
  Log(LogLevel::kDebug, "closing a connection of uid {}: {}", uid(), reason);
  Queue(ErrorEvent(code, reason));
  Flush();
  Close();
}

void Connection::Receive() {
  char buffer[64 << 10];
  std::vector<int> descriptors;
  const ssize_t count = ipc::ReceiveSome(socket_.get(), buffer, &descriptors);
  if (count < 0 && errno == EAGAIN) return;
  for (const int descriptor : descriptors) files_.emplace_back(descriptor);
  if (count <= 0) return Close();
  if (files_.size() > kMaxUnclaimedFiles) {
    return Abort(ipc::Error::PROTOCOL, "descriptors were sent that no request takes");
  }
  reader_.Append({buffer, static_cast<size_t>(count)});
}

// Sends what it can and takes what requests it may. A stalled client's requests wait, or their
// answers would pile up.
void Connection::Advance() {
  while (state_ != State::kClosed) {
    Flush();
    const bool stalled = unsent_.size() > kStallBytes;
    if (peer_->stalled.exchange(stalled) != stalled) handler_.CallsChanged();
    if (stalled || !TakeRequest()) return Watch();
  }
}

bool Connection::TakeRequest() {
  if (state_ == State::kClosed) return false;
  ipc::Request request;
  switch (reader_.Next(request)) {
    case ipc::FrameReader::Outcome::kIncomplete: return false;
    case ipc::FrameReader::Outcome::kTooLarge:
      Abort(ipc::Error::PROTOCOL,
            fmt::format("a frame is larger than the limit of {} bytes", ipc::kMaxRequestBytes));
      return false;
    case ipc::FrameReader::Outcome::kMalformed:
      Abort(ipc::Error::PROTOCOL, "a frame does not hold a Request message");
      return false;
    case ipc::FrameReader::Outcome::kMessage: break;
  }
  if (request.id() == 0) {
    Abort(ipc::Error::PROTOCOL, "a request has no id");
  } else if (state_ == State::kGreeting) {
    Greet(request);
  } else {
    Dispatch(std::move(request));
  }
  return true;
}

void Connection::Greet(const ipc::Request& request) {
  if (!request.has_hello()) return Abort(ipc::Error::PROTOCOL, "the first request must be Hello");
  const uint32_t version = request.hello().version();
  if (version < ipc::kOldestProtocolVersion) {
    return Abort(ipc::Error::PROTOCOL,
                 fmt::format("the client's protocol version {} is too old; this daemon needs {}",
                             version, ipc::kOldestProtocolVersion));
  }
  if (request.hello().has_for_uid()) {
    if (const Status acts = act_for_(request.hello(), *peer_); !acts)
      return Abort(WireCode(acts.error().code), acts.error().message);
  }
  const std::string& app = request.hello().app();
  peer_->app = CheckName("app name", app) ? app : "unnamed";
  ipc::Event reply;
  reply.set_id(request.id());
  reply.set_last(true);
  reply.mutable_hello()->set_version(std::min(version, ipc::kProtocolVersion));
  Queue(reply);
  state_ = State::kServing;
  deadline_timer_->Stop();
}

// Posted, since closing destroys the timer that calls it.
void Connection::DropIfSilent() {
  loop_.Post([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    // It may have been the daemon that was held up.
    self->Guarded([&] { self->Receive(); });
    if (self->state_ != State::kGreeting) return;
    self->Guarded([&] {
      self->Abort(ipc::Error::PROTOCOL,
                  fmt::format("no Hello came within {} seconds", kGreetingTime.count()));
    });
  });
}

void Connection::Dispatch(ipc::Request request) {
  const uint64_t id = request.id();
  const auto open = calls_.find(id);
  if (request.has_cancel() || request.has_audio()) {
    // These may cross the request's last event on the way.
    if (open == calls_.end()) return;
    if (request.has_cancel()) {
      open->second->Cancel();
    } else if (!open->second->audio().Put(request.audio().pcm(), request.audio().last())) {
      return Abort(
          ipc::Error::PROTOCOL,
          fmt::format("audio came after the last, or over {} bytes ahead of what was taken",
                      ipc::kAudioAheadBytes));
    }
    return handler_.CallsChanged();
  }
  if (open != calls_.end()) {
    return Abort(ipc::Error::PROTOCOL, fmt::format("request id {} is already in use", id));
  }
  UniqueFd file;
  if (TakesFile(request) && !files_.empty()) {
    file = std::move(files_.front());
    files_.erase(files_.begin());
  }
  if (on_quiet_ && !request.has_get_status())
    return Refuse(id, ipc::Error::UNAVAILABLE, "the daemon is stopping");
  if (calls_.size() == kMaxOpenRequests) {
    return Refuse(id, ipc::Error::RESOURCE_EXHAUSTED,
                  fmt::format("a connection may have at most {} open requests", kMaxOpenRequests));
  }
  calls_[id] = std::make_shared<Call>(peer_, id);
  if (request.has_deadline_ms()) {
    deadlines_[id] = calls_[id]->received() + std::chrono::milliseconds(request.deadline_ms());
    ExpireCalls();
  }
  handler_.Handle(calls_[id], std::move(request), std::move(file));
}

void Connection::Refuse(uint64_t id, ipc::Error::Code code, const std::string& reason) {
  ipc::Event refusal = ErrorEvent(code, reason);
  refusal.set_id(id);
  Queue(refusal);
}

// Cancels the calls that are past their deadlines, and waits for the next.
void Connection::ExpireCalls() {
  const Clock::time_point now = Clock::now();
  Clock::time_point next = Clock::time_point::max();
  const size_t expired = std::erase_if(deadlines_, [&](const auto& entry) {
    const auto& [id, deadline] = entry;
    if (deadline <= now) calls_[id]->Cancel(ipc::Finish::DEADLINE);
    if (deadline > now) next = std::min(next, deadline);
    return deadline <= now;
  });
  if (expired > 0) handler_.CallsChanged();
  if (!deadlines_.empty()) deadline_timer_->Start(next - now);
}

void Connection::Deliver(const ipc::Event& event) {
  if (event.last()) {
    calls_.erase(event.id());
    deadlines_.erase(event.id());
  }
  Queue(event);
}

void Connection::Queue(const ipc::Event& event) {
  if (ipc::AppendFrame(event, ipc::kMaxEventBytes, unsent_)) return;
  Abort(ipc::Error::RESOURCE_EXHAUSTED,
        fmt::format("an answer is larger than the limit of {} bytes", ipc::kMaxEventBytes));
}

void Connection::Flush() {
  if (unsent_.empty() || state_ == State::kClosed) return;
  const ssize_t count = ipc::SendSome(socket_.get(), unsent_);
  if (count < 0) {
    if (errno != EAGAIN) Close();
    return;
  }
  unsent_.erase(0, count);
  if (unsent_.empty() && unsent_.capacity() > kStallBytes) unsent_.shrink_to_fit();
}

void Connection::Watch() {
  const int events =
      (peer_->stalled ? UV_DISCONNECT : UV_READABLE) | (unsent_.empty() ? 0 : UV_WRITABLE);
  if (state_ == State::kClosed || std::exchange(watched_events_, events) == events) return;
  uv_poll_start(poll_.get(), events, [](uv_poll_t* handle, int status, int ready) {
    auto* self = static_cast<Connection*>(handle->data);
    self->Guarded([&] {
      if (status < 0 || (ready & UV_DISCONNECT) != 0) return self->Close();
      if ((ready & UV_READABLE) != 0) self->Receive();
    });
  });
}

void Connection::Close() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  poll_.reset();
  deadline_timer_.reset();
  for (const auto& [id, call] : calls_) call->Cancel();
  if (!calls_.empty()) handler_.CallsChanged();
  on_closed_(shared_from_this());
}

}  // namespace hearth
