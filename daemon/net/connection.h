// One client's socket: frames in, calls out, events back. Belongs to the loop's thread.
//
// It polls the socket itself rather than use a libuv stream, which can pass only sockets and pipes,
// and which cannot see a disconnect while reading is paused.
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
  // Hears of a Hello that names another user. It changes the peer, or refuses.
  using ActForCallback = std::function<Status(const ipc::Hello&, Peer&)>;

  Connection(EventLoop& loop, CallHandler& handler, RefusalLog& refusals, UniqueFd socket,
             std::shared_ptr<Peer> peer, ActForCallback act_for, ClosedCallback on_closed);

  Status Start();

  // Refuses any further request. `on_quiet` hears when it is no longer busy.
  void Drain(std::function<void()> on_quiet) { on_quiet_ = std::move(on_quiet); }
  bool busy() const { return !calls_.empty() || !unsent_.empty(); }

  // Tells the client why if its socket has room, and closes.
  void Abort(ipc::Error::Code code, const std::string& reason);

  uid_t uid() const { return peer_->account; }

 private:
  enum class State { kGreeting, kServing, kClosed };

  template <class Action>
  void Guarded(const Action& action);
  // For a timer: closing would destroy the timer that is calling.
  std::function<void()> Later(void (Connection::*action)());

  void Receive();
  void Advance();
  bool TakeRequest();
  void Greet(const ipc::Request& request);
  void DropIfSilent();
  void DropIfHung();
  void Dispatch(RequestReader::Arrival arrival);
  void TakeAudio(uint64_t id, const ipc::Audio& audio);
  void Refuse(uint64_t id, ipc::Error::Code code, const std::string& reason);
  void ExpireCalls();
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
  std::function<void()> on_quiet_;  // Set while it drains.
  State state_ = State::kGreeting;
  UniqueFd socket_;
  UvHandle<uv_poll_t> poll_;  // After the socket, so that it stops first.
  int watched_events_ = 0;
  std::shared_ptr<Peer> peer_;
  std::map<uint64_t, std::shared_ptr<Call>> calls_;
  std::map<uint64_t, Clock::time_point> deadlines_;
  std::optional<Timer> deadline_timer_;
  // Of those calls, each with whether more of its audio is due.
  std::map<uint64_t, bool> transcriptions_;
  std::optional<RequestReader> reader_;
  bool needs_room_ = false;  // The next request waits for the ledger, and nothing is read.
  std::optional<Timer> room_timer_;
  std::string unsent_;
  std::optional<Ledger::Charge> unsent_charge_;
  std::optional<Timer> hang_timer_;
};

}  // namespace hearth
