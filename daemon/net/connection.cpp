#include "daemon/net/connection.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <variant>

#include "daemon/base/names.h"
#include "ipc/socket.h"

namespace hearth {
namespace {

constexpr size_t kMaxOpenRequests = 64;

// An answer of this size is kept for any client, since a refusal would be little smaller.
constexpr size_t kSmallAnswerBytes = 1 << 10;

// A client says Hello as soon as it has connected.
constexpr std::chrono::seconds kGreetingTime(10);

// How often a request that waits for the ledger asks again.
constexpr std::chrono::milliseconds kRoomRetry(50);

}  // namespace

Connection::Connection(EventLoop& loop, CallHandler& handler, RefusalLog& refusals, UniqueFd socket,
                       std::shared_ptr<Peer> peer, ActForCallback act_for, ClosedCallback on_closed)
    : loop_(loop),
      handler_(handler),
      refusals_(refusals),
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

std::function<void()> Connection::Later(void (Connection::*action)()) {
  return [this, action] {
    loop_.Post([weak = weak_from_this(), action] {
      if (const auto self = weak.lock()) self->Guarded([&] { (*self.*action)(); });
    });
  };
}

Status Connection::Start() {
  reader_.emplace(handler_.ledger(), *peer_, [this](uint64_t id) { return inputs_.contains(id); });
  room_timer_.emplace(loop_, Later(&Connection::Advance));
  hang_timer_.emplace(loop_, Later(&Connection::DropIfHung));
  deadline_timer_.emplace(loop_, [this, drop_if_silent = Later(&Connection::DropIfSilent)] {
    state_ == State::kGreeting ? drop_if_silent() : ExpireCalls();
  });
  deadline_timer_->Start(kGreetingTime);
  HEARTH_ASSIGN(poll_, loop_.Open(this, uv_poll_init, socket_.get()));
  peer_->deliver = [&loop = loop_, &peer = *peer_, weak = weak_from_this()](ipc::Event event) {
    const auto bytes = static_cast<int64_t>(event.ByteSizeLong());
    loop.Post([weak, bytes, event = std::move(event)] {
      if (const auto self = weak.lock()) self->TakeQueued(event, bytes);
    });
    peer.queued_bytes += bytes;  // Not before, since posting can throw.
  };
  Watch();
  return {};
}

void Connection::Abort(ipc::Error::Code code, const std::string& reason) {
  Queue(ErrorEvent(code, reason));
  Flush();
  Close();
}

void Connection::Receive() {
  if (!reader_->Receive(socket_.get())) Close();
}

// Sends what it can and takes what requests it may. A stalled client's requests wait, or their
// answers would pile up.
void Connection::Advance() {
  while (state_ != State::kClosed) {
    Flush();
    if (state_ == State::kClosed) return;
    if (unsent_charge_) unsent_charge_->Set(unsent_.size());
    const bool stalled = unsent_.size() > Peer::kStallBytes;
    if (peer_->stalled.exchange(stalled) != stalled) {
      stalled ? hang_timer_->Start(Ledger::kPatience) : hang_timer_->Stop();
      handler_.CallsChanged();
    }
    if (stalled || !TakeRequest()) return Watch();
  }
}

bool Connection::TakeRequest() {
  RequestReader::Outcome outcome = reader_->Next(
      std::ranges::any_of(inputs_, [](const auto& each) { return each.second.is_due; }));
  // The scheduler must evict idle memory to make room for the new charge.
  if (reader_->TakeGrown()) handler_.CallsChanged();
  needs_room_ = std::holds_alternative<RequestReader::NeedsRoom>(outcome);
  if (needs_room_) room_timer_->Start(kRoomRetry);
  if (const auto* broken = std::get_if<RequestReader::Broken>(&outcome))
    Abort(broken->code, broken->reason);
  if (const auto* dropped = std::get_if<RequestReader::Dropped>(&outcome)) {
    if (dropped->event && calls_.contains(dropped->event->id())) {
      Abort(ipc::Error::PROTOCOL,
            fmt::format("request id {} is already in use", dropped->event->id()));
    } else if (dropped->event) {
      Queue(*dropped->event);
    }
    return true;
  }
  auto* arrival = std::get_if<RequestReader::Arrival>(&outcome);
  if (arrival == nullptr) return false;
  if (arrival->request.id() == 0) {
    Abort(ipc::Error::PROTOCOL, "a request has no id");
  } else if (state_ == State::kGreeting) {
    Greet(arrival->request);
  } else {
    Dispatch(std::move(*arrival));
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
  unsent_charge_.emplace(handler_.ledger(), uid(), 0, Ledger::Kind::kUnreadAnswers);
  deadline_timer_->Stop();
}

void Connection::DropIfSilent() {
  // The Hello may be waiting unread, if the daemon itself was delayed.
  if (state_ == State::kGreeting && !needs_room_) Receive();
  Advance();
  if (state_ != State::kGreeting) return;
  Abort(ipc::Error::PROTOCOL,
        fmt::format("no Hello came within {} seconds", kGreetingTime.count()));
}

// What its requests hold would keep the user's other connections waiting for ever.
void Connection::DropIfHung() {
  const size_t unsent = unsent_.size();
  Flush();
  if (state_ == State::kClosed || !peer_->stalled) return;
  if (unsent_.size() < unsent || !handler_.ledger().IsPastShare(uid()))
    return hang_timer_->Start(Ledger::kPatience);
  Abort(ipc::Error::RESOURCE_EXHAUSTED,
        fmt::format("the client has read nothing for {} seconds, and its user's requests hold more "
                    "than their share of memory",
                    Ledger::kPatience.count()));
}

void Connection::Dispatch(RequestReader::Arrival arrival) {
  ipc::Request& request = arrival.request;
  const uint64_t id = request.id();
  const auto open = calls_.find(id);
  if (request.has_cancel() || request.has_audio() || request.has_text()) {
    // These may cross the request's last event on the way.
    if (open == calls_.end()) return;
    request.has_cancel() ? open->second->Cancel() : TakeInput(request);
    return handler_.CallsChanged();
  }
  if (open != calls_.end()) {
    return Abort(ipc::Error::PROTOCOL, fmt::format("request id {} is already in use", id));
  }
  if (on_quiet_ && !request.has_get_status())
    return Refuse(id, ipc::Error::UNAVAILABLE, "the daemon is stopping");
  if (calls_.size() == kMaxOpenRequests) {
    return Refuse(id, ipc::Error::RESOURCE_EXHAUSTED,
                  fmt::format("a connection may have at most {} open requests", kMaxOpenRequests));
  }
  const auto call = calls_[id] =
      std::make_shared<Call>(peer_, id, PriorityOf(request), arrival.received);
  call->Hold(std::move(arrival.charge));
  if (request.has_transcribe()) inputs_[id] = {ipc::Request::kAudio};
  // Without `more` the text has ended, so a Text message breaks the protocol.
  if (request.has_speak()) inputs_[id] = {ipc::Request::kText, request.speak().more()};
  if (request.has_speak() && !request.speak().more()) call->inbox().Put({}, /*last=*/true);
  if (request.has_deadline_ms()) {
    deadlines_[id] = call->received() + std::chrono::milliseconds(request.deadline_ms());
    ExpireCalls();
  }
  handler_.Handle(call, std::move(request), std::move(arrival.file));
}

void Connection::TakeInput(const ipc::Request& request) {
  const auto input = inputs_.find(request.id());
  if (input == inputs_.end() || input->second.kind != request.body_case()) return;
  const bool is_audio = request.has_audio();
  const bool last = is_audio ? request.audio().last() : request.text().last();
  input->second.is_due = !last;
  if (calls_[request.id()]->inbox().Put(is_audio ? request.audio().pcm() : request.text().text(),
                                        last))
    return;
  Abort(ipc::Error::PROTOCOL,
        fmt::format("{} came after the last, or over {} bytes ahead of what was taken",
                    is_audio ? "audio" : "text", ipc::kAudioAheadBytes));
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

void Connection::TakeQueued(const ipc::Event& event, int64_t bytes) {
  Guarded([&] { Deliver(event); });
  const int64_t queued = peer_->queued_bytes.fetch_sub(bytes);
  if (Peer::IsBacklog(queued) && !Peer::IsBacklog(queued - bytes))
    Guarded([&] { handler_.CallsChanged(); });
}

void Connection::Deliver(const ipc::Event& event) {
  if (event.last()) {
    calls_.erase(event.id());
    deadlines_.erase(event.id());
    inputs_.erase(event.id());
  }
  // A small request can have a large answer, which nothing has charged beforehand. A job's end is
  // kept, since its turn may be stored already.
  if (event.last() && !event.has_finish() &&
      event.ByteSizeLong() > (unsent_.empty() ? Peer::kStallBytes : kSmallAnswerBytes) &&
      handler_.ledger().HasTooMuchUnread(uid())) {
    return Refuse(event.id(), ipc::Error::RESOURCE_EXHAUSTED,
                  "this user's unread answers hold more than their share of memory");
  }
  Queue(event);
}

void Connection::Queue(const ipc::Event& event) {
  if (event.has_error()) refusals_.Note(*peer_, event.error());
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
  if (peer_->stalled) hang_timer_->Start(Ledger::kPatience);
  if (unsent_.empty() && unsent_.capacity() > Peer::kStallBytes) unsent_.shrink_to_fit();
}

void Connection::Watch() {
  const int events = (peer_->stalled || needs_room_ ? UV_DISCONNECT : UV_READABLE) |
                     (unsent_.empty() ? 0 : UV_WRITABLE);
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
  for (auto* timer : {&deadline_timer_, &room_timer_, &hang_timer_}) timer->reset();
  for (const auto& [id, call] : calls_) call->Cancel();
  if (!calls_.empty()) handler_.CallsChanged();
  on_closed_(shared_from_this());
}

}  // namespace hearth
