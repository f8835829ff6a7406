// A Call is an open request, as the threads that serve it see it: who sent it, whether it has been
// cancelled, and how to send events back. Any thread may use a Call, even after its connection has
// closed.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/fair_share.h"
#include "daemon/base/inbox.h"
#include "daemon/base/ledger.h"
#include "engine/base/file.h"
#include "engine/base/function_ref.h"
#include "engine/base/result.h"
#include "ipc/hearth.pb.h"

namespace hearth {

using Clock = std::chrono::steady_clock;

inline double Seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// The client of one connection. All of that connection's calls share it.
struct Peer {
  // With more than this unsent beyond the kernel's own buffer, the client has stopped reading.
  static constexpr size_t kStallBytes = 64 << 10;
  static bool IsBacklog(int64_t bytes) { return std::cmp_greater(bytes, kStallBytes); }

  uid_t uid = 0;
  uid_t account = 0;  // See AccountOf in daemon/net/identity.h. Nearly always equal to `uid`.
  bool through_gateway = false;  // A trusted gateway has named the user.
  std::vector<gid_t> groups;
  std::string app;                          // The name that the client gave in its Hello.
  std::function<void(ipc::Event)> deliver;  // Queues the event for the event loop.
  // Of the events that the event loop has yet to take. It may take one before that is counted.
  std::atomic<int64_t> queued_bytes = 0;
  std::atomic<bool> stalled = false;
};

ipc::Error::Code WireCode(ErrorCode code);
ipc::Event ErrorEvent(ipc::Error::Code code, const std::string& message);

class Call {
 public:
  Call(std::shared_ptr<const Peer> peer, uint64_t id, int priority, Clock::time_point received)
      : peer_(std::move(peer)), id_(id), priority_(priority), received_(received) {}

  // Creates a call for the daemon's own work. Its events are discarded.
  static std::shared_ptr<const Call> WithoutClient(int priority);

  const Peer& peer() const { return *peer_; }
  // The account whose conversations, caches and fair shares the call uses. Permission checks use
  // peer().uid instead.
  uid_t uid() const { return peer_->account; }
  Flow flow() const { return {priority_, uid()}; }
  Clock::time_point received() const { return received_; }

  // Backpressure: no more output should be produced yet. Either the client is not reading, or the
  // event loop is too far behind to know. The loop sets Peer::stalled before it lowers the count,
  // so they are read in the opposite order.
  bool stalled() const { return Peer::IsBacklog(peer_->queued_bytes) || peer_->stalled; }

  bool cancelled() const { return why_cancelled_ != ipc::Finish::STOP; }
  ipc::Finish::Reason WhyCancelled() const {
    return cancelled() ? why_cancelled_.load() : ipc::Finish::CANCELLED;
  }
  void Cancel(ipc::Finish::Reason why = ipc::Finish::CANCELLED) const { why_cancelled_ = why; }

  // Keeps `ticket` alive until the call ends. Call it before sharing the call with another thread.
  void Hold(std::shared_ptr<const void> ticket) { tickets_.push_back(std::move(ticket)); }

  Inbox& inbox() const { return inbox_; }

  void Send(ipc::Event event) const;

  // Every call must be ended by exactly one call to Finish, FinishCancelled, Refuse or Reply.
  void Finish(ipc::Event event) const;
  void FinishCancelled() const;
  void Refuse(const Error& error) const;
  // Calls Finish and returns success, for use in a function that returns a Status.
  Status Reply(ipc::Event event) const;

  // Runs `task`, and refuses the call if the task fails or throws.
  void Attempt(FunctionRef<Status()> task) const;

 private:
  const std::shared_ptr<const Peer> peer_;
  const uint64_t id_;
  const int priority_;
  const Clock::time_point received_;
  mutable std::atomic<ipc::Finish::Reason> why_cancelled_ =
      ipc::Finish::STOP;  // STOP means "not cancelled".
  mutable std::vector<std::shared_ptr<const void>> tickets_;
  mutable Inbox inbox_;
};

// Serves requests. Its functions are called on the event loop, and must not block.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  // `file` is the descriptor that came with the request, for the requests that take a file.
  virtual void Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) = 0;

  // Reports that some call was cancelled, received input, or stalled or stopped stalling, or that
  // the ledger has grown.
  virtual void CallsChanged() = 0;

  virtual Ledger& ledger() = 0;
};

}  // namespace hearth
