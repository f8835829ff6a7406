// One connection to the daemon, with each event routed to the request that it answers.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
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

// Belongs to one thread at a time, except for Cancel.
class Session {
 public:
  static Outcome<std::shared_ptr<Session>> Connect(const std::string& requested_socket);

  Session(int socket, std::string path) : socket_(socket), path_(std::move(path)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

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

  // Begins a request and waits for its last event.
  Outcome<Event> Call(Request request, int descriptor = -1);

  // Async-signal-safe.
  void Cancel(Exchange& exchange) const;

  // Cancels the request if it is open, and discards what still arrives for it. Never blocks.
  void Abandon(const Exchange& exchange);

 private:
  Outcome<void> Greet();
  void QueueCancel(uint64_t id);

  // Waits until something can be sent, received or cancelled, and does that. Sending and receiving
  // go together because the daemon stops reading from a client that does not read.
  void Pump(int descriptor = -1, int timeout_ms = -1);
  void Send(int descriptor);
  void Receive();
  void Route(Event event);
  void Break(hearth_code code, std::string message);

  int socket_;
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
