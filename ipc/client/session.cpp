#include "ipc/client/session.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "ipc/locations.h"
#include "ipc/socket.h"

namespace hearth::ipc {
namespace {

static_assert(std::atomic<bool>::is_always_lock_free, "Cancel runs in signal handlers");
static_assert(int{Error::Code_MAX} == HEARTH_ERROR_UNAVAILABLE, "hearth_code mirrors Error.Code");

std::string LastCause() { return std::generic_category().message(errno); }

Problem ProblemOf(const Error& error) {
  return {static_cast<hearth_code>(error.code()), error.message()};
}

// An older daemon would ignore one of the request's fields, and so give a wrong answer.
uint32_t VersionNeededFor(const Request& request) {
  const Chat& chat = request.has_tokenize() ? request.tokenize().chat() : request.generate().chat();
  const bool has_new_message = std::ranges::any_of(chat.messages(), [](const ChatMessage& message) {
    return message.has_reasoning() || !message.pictures().empty();
  });
  // An older daemon would not take the descriptor of a backup, and give it to a later request.
  const bool is_backup = request.has_back_up() || request.has_restore();
  const Generate& generate = request.generate();
  const bool shapes_answer = chat.continue_last() || generate.has_pattern() ||
                             generate.has_reasoning_budget() || generate.stream_tool_calls();
  const bool searches =
      !request.embed().truncate() || request.embed().has_prompt_name() || request.has_rerank();
  return has_new_message || shapes_answer || is_backup || searches || request.has_speak() ||
                 request.transcribe().words() || request.hello().has_for_uid()
             ? 2
             : kOldestProtocolVersion;
}

}  // namespace

Outcome<void> Session::Connect() {
  version_ = kProtocolVersion;
  Disconnect();
  Outcome<void> connected = Dial().and_then([&] { return Greet(); });
  if (connected) return connected;
  broken_.reset();
  Break(HEARTH_ERROR_UNAVAILABLE, connected.error().message);
  return connected;
}

void Session::Disconnect() {
  Event lost;
  lost.mutable_error()->set_code(Error::UNAVAILABLE);
  lost.mutable_error()->set_message("the client has reconnected since this request");
  for (const auto& [id, exchange] : std::exchange(open_, {})) exchange->events.push_back(lost);
  Break(HEARTH_ERROR_UNAVAILABLE, "");
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  unsent_.clear();
  reader_ = FrameReader(kMaxEventBytes);
  broken_.reset();
}

Outcome<void> Session::Dial() {
  std::string attempts;
  bool denied = false;
  for (const std::string& path : SocketCandidates(requested_socket_)) {
    socket_ = ConnectTo(path);
    if (socket_ >= 0) {
      path_ = path;
      return {};
    }
    denied = errno == EACCES;
    const std::string cause = LastCause();
    attempts.append(attempts.empty() ? "" : " or ").append(path);
    attempts.append(" (").append(cause).append(")");
  }
  const std::string message = "cannot connect to the daemon at " + attempts;
  if (denied) return Fail(HEARTH_ERROR_PERMISSION_DENIED, message);
  return Fail(HEARTH_ERROR_UNAVAILABLE, message + "; is hearthd running?");
}

Session::~Session() {
  if (socket_ >= 0) close(socket_);
  if (cancel_signal_ >= 0) close(cancel_signal_);
  if (readiness_ >= 0) close(readiness_);
}

Outcome<void> Session::Greet() {
  if (cancel_signal_ < 0) cancel_signal_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (readiness_ < 0) readiness_ = epoll_create1(EPOLL_CLOEXEC);
  const auto watch = [&](int descriptor) {
    epoll_event readable{.events = EPOLLIN};
    return epoll_ctl(readiness_, EPOLL_CTL_ADD, descriptor, &readable) == 0 || errno == EEXIST;
  };
  if (cancel_signal_ < 0 || readiness_ < 0 || !watch(socket_) || !watch(cancel_signal_)) {
    return Fail(HEARTH_ERROR_RESOURCE_EXHAUSTED, "cannot create a descriptor: " + LastCause());
  }
  Request request;
  *request.mutable_hello() = hello_;
  request.mutable_hello()->set_version(kProtocolVersion);
  request.mutable_hello()->set_app(program_invocation_short_name);
  return Call(request).and_then([&](const Event& event) {
    version_ = event.hello().version();
    return CheckVersion(request);
  });
}

Outcome<void> Session::CheckVersion(const Request& request) const {
  if (version_ >= VersionNeededFor(request)) return {};
  return Fail(HEARTH_ERROR_PROTOCOL, "the daemon at " + path_ + " is too old; upgrade hearthd");
}

Outcome<std::shared_ptr<Exchange>> Session::Begin(Request request, int descriptor) {
  // The descriptor must travel with the first byte of its own frame.
  if (Outcome<void> flushed = Flush(); !flushed) return tl::unexpected(flushed.error());
  if (broken_) return tl::unexpected(*broken_);
  if (Outcome<void> known = CheckVersion(request); !known) return tl::unexpected(known.error());

  auto exchange = std::make_shared<Exchange>();
  exchange->id = ++last_id_;
  if (request.has_transcribe()) exchange->input = Input::kAudio;
  if (request.speak().more()) exchange->input = Input::kText;
  request.set_id(exchange->id);
  if (!AppendFrame(request, kMaxRequestBytes, unsent_)) {
    return Fail(HEARTH_ERROR_RESOURCE_EXHAUSTED,
                "the request has " + std::to_string(request.ByteSizeLong()) +
                    " bytes, and the limit is " + std::to_string(kMaxRequestBytes));
  }
  open_[exchange->id] = exchange;
  if (Outcome<void> flushed = Flush(descriptor); !flushed) return tl::unexpected(flushed.error());
  if (broken_ && exchange->events.empty()) return tl::unexpected(*broken_);
  return exchange;
}

Outcome<Event> Session::Await(Exchange& exchange) {
  if (exchange.cancel_wanted.exchange(false) && open_.contains(exchange.id)) {
    QueueCancel(exchange.id);
    Send(-1);
  }
  for (const Clock::time_point start = Clock::now(); exchange.events.empty();) {
    if (broken_) return tl::unexpected(*broken_);
    if (!open_.contains(exchange.id)) {
      return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "the stream has ended");
    }
    if (Outcome<void> waited = Wait(start); !waited) return tl::unexpected(waited.error());
  }
  Event event = std::move(exchange.events.front());
  exchange.events.pop_front();
  if (event.has_error()) return tl::unexpected(ProblemOf(event.error()));
  return event;
}

Outcome<Event> Session::Call(Request request, int descriptor,
                             const std::function<void(const Event&)>& on_event) {
  return Begin(std::move(request), descriptor).and_then([&](const auto& exchange) {
    Outcome<Event> event = Await(*exchange);
    for (; event && !event->last(); event = Await(*exchange)) {
      if (on_event) on_event(*event);
    }
    Abandon(*exchange);
    return event;
  });
}

Outcome<void> Session::Process() {
  if (!broken_) Pump(-1, /*timeout_ms=*/0);
  if (broken_) return tl::unexpected(*broken_);
  return {};
}

Outcome<void> Session::SendInput(Exchange& exchange, Input input, std::string_view bytes,
                                 bool last) {
  const std::string noun = input == Input::kAudio ? "audio" : "text";
  if (input != exchange.input)
    return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "this stream takes no " + noun);
  if (exchange.input_ended)
    return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "the " + noun + " has ended");
  exchange.input_ended = last;
  Clock::time_point start = Clock::now();
  while (!broken_ && open_.contains(exchange.id) && (!bytes.empty() || last)) {
    const std::string_view piece = bytes.substr(0, kAudioAheadBytes / 4);
    if (piece.size() > exchange.room()) {
      Outcome<void> waited = Wait(start);
      if (waited) continue;
      // The caller cannot know how much went.
      Abandon(exchange);
      return waited;
    }
    bytes.remove_prefix(piece.size());
    exchange.sent_input_bytes += piece.size();
    Request request;
    request.set_id(exchange.id);
    const bool ends = bytes.empty() && std::exchange(last, false);
    if (input == Input::kAudio) {
      request.mutable_audio()->set_pcm(piece.data(), piece.size());
      request.mutable_audio()->set_last(ends);
    } else {
      request.mutable_text()->set_text(piece.data(), piece.size());
      request.mutable_text()->set_last(ends);
    }
    static_cast<void>(AppendFrame(request, kMaxRequestBytes, unsent_));
    if (Outcome<void> flushed = Flush(); !flushed) return flushed;
    start = Clock::now();
  }
  return {};
}

void Session::Signal(std::atomic<bool>& flag) const {
  const int interrupted_errno = errno;
  flag = true;
  eventfd_write(cancel_signal_, 1);
  errno = interrupted_errno;
}

Outcome<void> Session::Wait(Clock::time_point start, int descriptor) {
  if (interrupted_.exchange(false))
    return Fail(HEARTH_ERROR_INTERRUPTED, "the wait was interrupted");
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(start + timeout_ - Clock::now());
  if (timeout_.count() > 0 && left.count() <= 0) {
    return Fail(HEARTH_ERROR_TIMEOUT, "the daemon at " + path_ + " did not answer within " +
                                          std::to_string(timeout_.count()) + " ms");
  }
  Pump(descriptor,
       timeout_.count() > 0 ? static_cast<int>(std::min<int64_t>(left.count(), INT_MAX)) : -1);
  return {};
}

Outcome<void> Session::Flush(int descriptor) {
  const size_t all = unsent_.size();
  // Mostly it goes at once, and an interrupt then finds the request whole.
  if (all > 0 && !broken_) Send(descriptor);
  for (const Clock::time_point start = Clock::now(); !unsent_.empty() && !broken_;) {
    Outcome<void> waited = Wait(start, unsent_.size() == all ? descriptor : -1);
    if (waited) continue;
    Break(HEARTH_ERROR_UNAVAILABLE, "a request was cut off while it was being sent; reconnect");
    return waited;
  }
  return {};
}

void Session::Abandon(const Exchange& exchange) {
  if (open_.erase(exchange.id) == 0 || broken_) return;
  QueueCancel(exchange.id);
  Send(-1);
}

void Session::QueueCancel(uint64_t id) {
  Request request;
  request.set_id(id);
  request.mutable_cancel();
  static_cast<void>(AppendFrame(request, kMaxRequestBytes, unsent_));
}

void Session::Pump(int descriptor, int timeout_ms) {
  // Cancels wait while a descriptor does, as Begin tells by the size whether it has gone.
  pollfd watched[] = {{socket_, static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)},
                      {descriptor < 0 ? cancel_signal_ : -1, POLLIN}};
  if (poll(watched, std::size(watched), timeout_ms) < 0) {
    if (errno != EINTR) Break(HEARTH_ERROR_IO, "cannot wait for the daemon: " + LastCause());
    return;
  }
  if (eventfd_t count = 0; watched[1].revents != 0 && eventfd_read(cancel_signal_, &count) == 0) {
    for (const auto& [id, exchange] : open_) {
      if (exchange->cancel_wanted.exchange(false)) QueueCancel(id);
    }
  }
  if (!unsent_.empty()) Send(descriptor);
  if ((watched[0].revents & ~POLLOUT) != 0) Receive();
}

void Session::Send(int descriptor) {
  const ssize_t count = SendSome(socket_, unsent_, descriptor);
  if (count >= 0) {
    unsent_.erase(0, count);
  } else if (errno == EPIPE || errno == ECONNRESET) {
    // Receive reports this, after any reason that the daemon gave for closing.
    unsent_.clear();
  } else if (errno != EAGAIN) {
    Break(HEARTH_ERROR_IO, "cannot write to the daemon: " + LastCause());
  }
}

void Session::Receive() {
  char buffer[16 << 10];
  const ssize_t count = ReceiveSome(socket_, buffer);
  if (count < 0 && errno == EAGAIN) return;
  if (count <= 0) {
    return Break(
        HEARTH_ERROR_UNAVAILABLE,
        "the daemon at " + path_ + " closed the connection; if it has restarted, reconnect");
  }
  reader_.Append({buffer, static_cast<size_t>(count)});
  for (;;) {
    Event event;
    const FrameReader::Outcome outcome = reader_.Next(event);
    if (outcome == FrameReader::Outcome::kIncomplete) return;
    if (outcome != FrameReader::Outcome::kMessage) {
      return Break(HEARTH_ERROR_PROTOCOL, path_ + " does not speak Hearth's protocol");
    }
    Route(std::move(event));
  }
}

void Session::Route(Event event) {
  if (event.id() == 0 && event.has_error()) {
    Problem problem = ProblemOf(event.error());
    return Break(problem.code, std::move(problem.message));
  }
  const auto found = open_.find(event.id());
  if (found == open_.end()) return;
  if (event.progress().has_taken_bytes()) {
    found->second->taken_input_bytes = event.progress().taken_bytes();
    return;
  }
  const bool last = event.last();
  found->second->events.push_back(std::move(event));
  if (last) open_.erase(found);
}

void Session::Break(hearth_code code, std::string message) {
  if (!broken_) broken_ = Problem{code, std::move(message)};
  // Otherwise the closed socket would wake an app's event loop for ever.
  epoll_ctl(readiness_, EPOLL_CTL_DEL, socket_, nullptr);
}

}  // namespace hearth::ipc
