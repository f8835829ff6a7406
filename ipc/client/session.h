// One connection to the daemon. It routes each event to the request that the event answers.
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

// What a client may send after its request.
enum class Input { kNone, kAudio, kText };

// The state of one open request within a session.
struct Exchange {
  uint64_t id = 0;
  std::deque<Event> events;
  std::atomic<bool> cancel_wanted = false;
  Input input = Input::kNone;
  uint64_t sent_input_bytes = 0;
  uint64_t taken_input_bytes = 0;
  bool input_ended = false;

  uint64_t room() const { return taken_input_bytes + kAudioAheadBytes - sent_input_bytes; }
};

// Belongs to one thread at a time, except for Cancel and Interrupt.
class Session {
 public:
  // `hello` may name a user on whose behalf to connect.
  explicit Session(std::string requested_socket, Hello hello = {})
      : requested_socket_(std::move(requested_socket)), hello_(std::move(hello)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Closes any earlier connection first, which ends that connection's requests.
  Outcome<void> Connect();
  void SetTimeout(uint32_t milliseconds) { timeout_ = std::chrono::milliseconds(milliseconds); }

  const std::string& path() const { return path_; }

  Outcome<std::shared_ptr<Exchange>> Begin(Request request, int descriptor = -1);

  // Blocks for the next event. An Error event is returned as a Problem.
  Outcome<Event> Await(Exchange& exchange);

  bool WouldWait(const Exchange& exchange) const {
    return exchange.events.empty() && !broken_ && open_.contains(exchange.id);
  }

  // The descriptor is readable when Process has something to do. Process never blocks.
  int descriptor() const { return readiness_; }
  Outcome<void> Process();

  // Blocks while the client is kAudioAheadBytes ahead of what the daemon has consumed.
  Outcome<void> SendInput(Exchange& exchange, Input input, std::string_view bytes, bool last);

  // Sends a request and waits for its last event. Earlier events are passed to `on_event`.
  Outcome<Event> Call(Request request, int descriptor = -1,
                      const std::function<void(const Event&)>& on_event = {});

  // Async-signal-safe.
  void Cancel(Exchange& exchange) const { Signal(exchange.cancel_wanted); }
  void Interrupt() { Signal(interrupted_); }

  // Cancels the request if it is open, and discards its remaining events. Never blocks.
  void Abandon(const Exchange& exchange);

 private:
  using Clock = std::chrono::steady_clock;

  void Disconnect();
  Outcome<void> Dial();
  Outcome<void> Greet();
  Outcome<void> CheckVersion(const Request& request) const;
  void Signal(std::atomic<bool>& flag) const;
  void QueueCancel(uint64_t id);

  // Calls Pump once. Fails if the wait that began at `start` has timed out or been interrupted.
  Outcome<void> Wait(Clock::time_point start, int descriptor = -1);
  // Sends everything that is queued. A half-sent frame cannot be withdrawn, so a failure closes the
  // connection.
  Outcome<void> Flush(int descriptor = -1);

  // Waits until something can be sent, received or cancelled, and does it. Sending and receiving
  // share one function because the daemon stops reading from a client that does not read.
  void Pump(int descriptor, int timeout_ms);
  void Send(int descriptor);
  void Receive();
  void Route(Event event);
  void Break(hearth_code code, std::string message);

  const std::string requested_socket_;
  const Hello hello_;
  // The protocol version, once the daemon has answered the Hello.
  uint32_t version_ = kProtocolVersion;
  std::chrono::milliseconds timeout_{};
  std::atomic<bool> interrupted_ = false;
  int socket_ = -1;
  int cancel_signal_ = -1;  // An eventfd.
  int readiness_ = -1;      // An epoll descriptor that watches socket_ and cancel_signal_.
  std::string path_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, std::shared_ptr<Exchange>> open_;
  std::string unsent_;
  FrameReader reader_{kMaxEventBytes};
  std::optional<Problem> broken_;
};

}  // namespace hearth::ipc
