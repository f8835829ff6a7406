#include "ipc/client/session.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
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

}  // namespace

Outcome<std::shared_ptr<Session>> Session::Connect(const std::string& requested_socket) {
  std::string attempts;
  bool denied = false;
  for (const std::string& path : SocketCandidates(requested_socket)) {
    const int socket = ConnectTo(path);
    if (socket >= 0) {
      auto session = std::make_shared<Session>(socket, path);
      return session->Greet().map([&] { return session; });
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
  close(socket_);
  if (cancel_signal_ >= 0) close(cancel_signal_);
  if (readiness_ >= 0) close(readiness_);
}

Outcome<void> Session::Greet() {
  cancel_signal_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  readiness_ = epoll_create1(EPOLL_CLOEXEC);
  epoll_event readable{.events = EPOLLIN};
  if (cancel_signal_ < 0 || readiness_ < 0 ||
      epoll_ctl(readiness_, EPOLL_CTL_ADD, socket_, &readable) != 0 ||
      epoll_ctl(readiness_, EPOLL_CTL_ADD, cancel_signal_, &readable) != 0) {
    return Fail(HEARTH_ERROR_RESOURCE_EXHAUSTED, "cannot create a descriptor: " + LastCause());
  }
  Request request;
  request.mutable_hello()->set_version(kProtocolVersion);
  request.mutable_hello()->set_app(program_invocation_short_name);
  return Call(std::move(request)).and_then([&](const Event& event) -> Outcome<void> {
    if (event.hello().version() >= kOldestProtocolVersion) return {};
    return Fail(HEARTH_ERROR_PROTOCOL, "the daemon at " + path_ + " is too old; upgrade hearthd");
  });
}

Outcome<std::shared_ptr<Exchange>> Session::Begin(Request request, int descriptor) {
  // The descriptor must travel with the first byte of its own frame.
  while (!unsent_.empty() && !broken_) Pump();
  if (broken_) return tl::unexpected(*broken_);

  auto exchange = std::make_shared<Exchange>();
  exchange->id = ++last_id_;
  request.set_id(exchange->id);
  if (!AppendFrame(request, kMaxRequestBytes, unsent_)) {
    return Fail(HEARTH_ERROR_RESOURCE_EXHAUSTED,
                "the request has " + std::to_string(request.ByteSizeLong()) +
                    " bytes, and the limit is " + std::to_string(kMaxRequestBytes));
  }
  open_[exchange->id] = exchange;
  const size_t frame_bytes = unsent_.size();
  while (!unsent_.empty() && !broken_) Pump(unsent_.size() == frame_bytes ? descriptor : -1);
  if (broken_ && exchange->events.empty()) return tl::unexpected(*broken_);
  return exchange;
}

Outcome<Event> Session::Await(Exchange& exchange) {
  if (exchange.cancel_wanted.exchange(false) && open_.contains(exchange.id)) {
    QueueCancel(exchange.id);
    Send(-1);
  }
  while (exchange.events.empty()) {
    if (broken_) return tl::unexpected(*broken_);
    if (!open_.contains(exchange.id)) {
      return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "the stream has ended");
    }
    Pump();
  }
  Event event = std::move(exchange.events.front());
  exchange.events.pop_front();
  if (event.has_error()) return tl::unexpected(ProblemOf(event.error()));
  return event;
}

Outcome<Event> Session::Call(Request request, int descriptor) {
  return Begin(std::move(request), descriptor).and_then([&](const auto& exchange) {
    Outcome<Event> event = Await(*exchange);
    while (event && !event->last()) event = Await(*exchange);
    return event;
  });
}

Outcome<void> Session::Process() {
  if (!broken_) Pump(-1, /*timeout_ms=*/0);
  if (broken_) return tl::unexpected(*broken_);
  return {};
}

Outcome<void> Session::SendAudio(Exchange& exchange, std::string_view pcm, bool last) {
  if (exchange.audio_ended) return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "the audio has ended");
  exchange.audio_ended = last;
  while (!broken_ && open_.contains(exchange.id) && (!pcm.empty() || last)) {
    const std::string_view piece = pcm.substr(0, kAudioAheadBytes / 4);
    if (!unsent_.empty() ||
        exchange.sent_audio_bytes + piece.size() > exchange.taken_audio_bytes + kAudioAheadBytes) {
      Pump();
      continue;
    }
    pcm.remove_prefix(piece.size());
    exchange.sent_audio_bytes += piece.size();
    Request request;
    request.set_id(exchange.id);
    request.mutable_audio()->set_pcm(piece.data(), piece.size());
    request.mutable_audio()->set_last(pcm.empty() && std::exchange(last, false));
    static_cast<void>(AppendFrame(request, kMaxRequestBytes, unsent_));
  }
  // Half a frame would hold up a later cancel.
  while (!unsent_.empty() && !broken_) Pump();
  return {};
}

void Session::Cancel(Exchange& exchange) const {
  const int interrupted_errno = errno;
  exchange.cancel_wanted = true;
  eventfd_write(cancel_signal_, 1);
  errno = interrupted_errno;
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
    return Break(HEARTH_ERROR_UNAVAILABLE, "the daemon at " + path_ + " closed the connection");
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
    found->second->taken_audio_bytes = event.progress().taken_bytes();
    return;
  }
  const bool last = event.last();
  found->second->events.push_back(std::move(event));
  if (last) open_.erase(found);
}

void Session::Break(hearth_code code, std::string message) {
  if (!broken_) broken_ = Problem{code, std::move(message)};
}

}  // namespace hearth::ipc
