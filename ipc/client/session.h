// One connection to the daemon, with each event routed to the request that it answers.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tl/expected.hpp>

#include "ipc/client/hearth.h"
#include "ipc/framing.h"
#include "ipc/hearth.pb.h"

namespace hearth::ipc {

struct Problem {
  hearth_code code;
  std::string message;
};

template <class T>
using Outcome = tl::expected<T, Problem>;

inline tl::unexpected<Problem> Fail(hearth_code code, std::string message) {
  return tl::unexpected(Problem{code, std::move(message)});
}

// One request's side of a session.
struct Exchange {
  uint64_t id = 0;
  std::deque<Event> events;
  std::atomic<bool> cancel_wanted = false;
  uint64_t sent_audio_bytes = 0;
  uint64_t taken_audio_bytes = 0;
  bool audio_ended = false;
};

// Belongs to one thread at a time, except for Cancel and Interrupt.
class Session {
 public:
  // `hello` may name a user to act for.
  explicit Session(std::string requested_socket, Hello hello = {})
      : requested_socket_(std::move(requested_socket)), hello_(std::move(hello)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Ends any earlier connection, and its requests.
  Outcome<void> Connect();
  void SetTimeout(uint32_t milliseconds) { timeout_ = std::chrono::milliseconds(milliseconds); }

  const std::string& path() const { return path_; }

  Outcome<std::shared_ptr<Exchange>> Begin(Request request, int descriptor = -1);

  // Blocks for the next event. An Error event is returned as a Problem.
  Outcome<Event> Await(Exchange& exchange);

  bool WouldWait(const Exchange& exchange) const {
    return exchange.events.empty() && !broken_ && open_.contains(exchange.id);
  }

  // Readable when Process has something to do. That never blocks.
  int descriptor() const { return readiness_; }
  Outcome<void> Process();

  // Blocks while the daemon has all that it takes.
  Outcome<void> SendAudio(Exchange& exchange, std::string_view pcm, bool last);

  // Begins a request and waits for its last event. `on_event` gets those before.
  Outcome<Event> Call(Request request, int descriptor = -1,
                      const std::function<void(const Event&)>& on_event = {});

  // Async-signal-safe.
  void Cancel(Exchange& exchange) const { Signal(exchange.cancel_wanted); }
  void Interrupt() { Signal(interrupted_); }

  // Cancels the request if it is open, and discards what still arrives for it. Never blocks.
  void Abandon(const Exchange& exchange);

 private:
  using Clock = std::chrono::steady_clock;

  void Disconnect();
  Outcome<void> Dial();
  Outcome<void> Greet();
  Outcome<void> CheckVersion(const Request& request) const;
  void Signal(std::atomic<bool>& flag) const;
  void QueueCancel(uint64_t id);

  // One Pump, unless the wait that began at `start` has timed out or is interrupted.
  Outcome<void> Wait(Clock::time_point start, int descriptor = -1);
  // Sends all that is queued. Half a frame cannot be taken back, so a failure ends the connection.
  Outcome<void> Flush(int descriptor = -1);

  // Waits until something can be sent, received or cancelled, and does that. Sending and receiving
  // go together because the daemon stops reading from a client that does not read.
  void Pump(int descriptor, int timeout_ms);
  void Send(int descriptor);
  void Receive();
  void Route(Event event);
  void Break(hearth_code code, std::string message);

  const std::string requested_socket_;
  const Hello hello_;
  uint32_t version_ = kProtocolVersion;  // Of the protocol, once the daemon has said.
  std::chrono::milliseconds timeout_{};
  std::atomic<bool> interrupted_ = false;
  int socket_ = -1;
  int cancel_signal_ = -1;  // An eventfd.
  int readiness_ = -1;      // An epoll of those two.
  std::string path_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, std::shared_ptr<Exchange>> open_;
  std::string unsent_;
  FrameReader reader_{kMaxEventBytes};
  std::optional<Problem> broken_;
};

}  // namespace hearth::ipc
