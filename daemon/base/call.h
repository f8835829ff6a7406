// A request as the threads that serve it see it: who asked, whether they still want an answer, and
// the way back to them. Any thread may use a Call, even after its connection has gone.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/audio_inbox.h"
#include "daemon/base/fair_share.h"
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

// What the calls of one connection share.
struct Peer {
  uid_t uid = 0;
  uid_t account = 0;             // See AccountOf. Nearly always the uid.
  bool through_gateway = false;  // A trusted gateway has named the user.
  std::vector<gid_t> groups;
  std::string app;                          // What it calls itself.
  std::function<void(ipc::Event)> deliver;  // Queues the event for the loop.
  std::atomic<bool> stalled = false;
};

ipc::Error::Code WireCode(ErrorCode code);
ipc::Event ErrorEvent(ipc::Error::Code code, const std::string& message);

class Call {
 public:
  Call(std::shared_ptr<const Peer> peer, uint64_t id, int priority, Clock::time_point received)
      : peer_(std::move(peer)), id_(id), priority_(priority), received_(received) {}

  // For work of the daemon's own. Its events go nowhere.
  static std::shared_ptr<const Call> WithoutClient(int priority);

  const Peer& peer() const { return *peer_; }
  // Whose conversations, caches and shares it uses. Permissions go by the peer.
  uid_t uid() const { return peer_->account; }
  Flow flow() const { return {priority_, uid()}; }
  Clock::time_point received() const { return received_; }

  // The client is not reading, so nothing more should be produced for it yet.
  bool stalled() const { return peer_->stalled; }

  bool cancelled() const { return why_cancelled_ != ipc::Finish::STOP; }
  ipc::Finish::Reason WhyCancelled() const {
    return cancelled() ? why_cancelled_.load() : ipc::Finish::CANCELLED;
  }
  void Cancel(ipc::Finish::Reason why = ipc::Finish::CANCELLED) const { why_cancelled_ = why; }

  // Keeps `ticket` until the call ends. Only before any other thread has the call.
  void Hold(std::shared_ptr<const void> ticket) { tickets_.push_back(std::move(ticket)); }

  AudioInbox& audio() const { return audio_; }

  void Send(ipc::Event event) const;

  // Exactly one of these ends a call.
  void Finish(ipc::Event event) const;
  void FinishCancelled() const;
  void Refuse(const Error& error) const;
  // Finish, for a function that gives a Status.
  Status Reply(ipc::Event event) const;

  // Runs `task`, and refuses the call if that fails or throws.
  void Attempt(FunctionRef<Status()> task) const;

 private:
  const std::shared_ptr<const Peer> peer_;
  const uint64_t id_;
  const int priority_;
  const Clock::time_point received_;
  mutable std::atomic<ipc::Finish::Reason> why_cancelled_ =
      ipc::Finish::STOP;  // STOP while it is not.
  mutable std::vector<std::shared_ptr<const void>> tickets_;
  mutable AudioInbox audio_;
};

// Serves requests. Its functions are called on the loop, and must return at once.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  // `file` is the descriptor that came with the request, if it takes one.
  virtual void Handle(std::shared_ptr<Call> call, ipc::Request request, UniqueFd file) = 0;

  // Some call was cancelled, has more audio, or is stalled no longer, or the ledger has grown.
  virtual void CallsChanged() = 0;

  virtual Ledger& ledger() = 0;
};

}  // namespace hearth
