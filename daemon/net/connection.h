// One client's socket. It turns incoming frames into calls, and sends the calls' events back.
// Belongs to the event loop's thread.
//
// It polls the socket itself instead of using a libuv stream. A libuv stream can pass only the
// descriptors of sockets and pipes, and cannot see a disconnect while reading is paused.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/base/call.h"
#include "daemon/net/event_loop.h"
#include "daemon/net/refusal_log.h"
#include "daemon/net/request_reader.h"

namespace hearth {

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using ClosedCallback = std::function<void(const std::shared_ptr<Connection>&)>;
  // Called for a Hello that names another user. It changes the peer to that user, or fails.
  using ActForCallback = std::function<Status(const ipc::Hello&, Peer&)>;

  Connection(EventLoop& loop, CallHandler& handler, RefusalLog& refusals, UniqueFd socket,
             std::shared_ptr<Peer> peer, ActForCallback act_for, ClosedCallback on_closed);

  Status Start();

  // Refuses further requests, and calls `on_quiet` when the connection is no longer busy.
  void Drain(std::function<void()> on_quiet) { on_quiet_ = std::move(on_quiet); }
  bool busy() const { return !calls_.empty() || !unsent_.empty(); }

  // Sends the client an error if its socket has room, and closes the connection.
  void Abort(ipc::Error::Code code, const std::string& reason);

  uid_t uid() const { return peer_->account; }

 private:
  enum class State { kGreeting, kServing, kClosed };

  template <class Action>
  void Guarded(const Action& action);
  // Wraps `action` for a timer, so that it is posted to the loop. Called directly, an action that
  // closes the connection would destroy the timer that is calling it.
  std::function<void()> Later(void (Connection::*action)());

  void Receive();
  void Advance();
  bool TakeRequest();
  void Greet(const ipc::Request& request);
  void DropIfSilent();
  void DropIfHung();
  void Dispatch(RequestReader::Arrival arrival);
  void TakeInput(const ipc::Request& request);
  void Refuse(uint64_t id, ipc::Error::Code code, const std::string& reason);
  void ExpireCalls();
  void TakeQueued(const ipc::Event& event, int64_t bytes);
  void Deliver(const ipc::Event& event);
  void Queue(const ipc::Event& event);
  void Flush();
  void Watch();
  void Close();

  EventLoop& loop_;
  CallHandler& handler_;
  RefusalLog& refusals_;
  ActForCallback act_for_;
  ClosedCallback on_closed_;
  std::function<void()> on_quiet_;  // Set while the connection drains.
  State state_ = State::kGreeting;
  UniqueFd socket_;
  UvHandle<uv_poll_t> poll_;  // Declared after the socket, so that polling stops before it closes.
  int watched_events_ = 0;
  std::shared_ptr<Peer> peer_;
  std::map<uint64_t, std::shared_ptr<Call>> calls_;
  std::map<uint64_t, Clock::time_point> deadlines_;
  std::optional<Timer> deadline_timer_;
  // The open requests that take Audio or Text messages, by id.
  struct Input {
    ipc::Request::BodyCase kind;
    bool is_due = true;  // False after the last message.
  };
  std::map<uint64_t, Input> inputs_;
  std::optional<RequestReader> reader_;
  // The next request is waiting for room in the ledger, so reading is paused.
  bool needs_room_ = false;
  std::optional<Timer> room_timer_;
  std::string unsent_;
  std::optional<Ledger::Charge> unsent_charge_;
  std::optional<Timer> hang_timer_;
};

}  // namespace hearth
