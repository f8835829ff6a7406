// Accepts connections, and owns them. Belongs to the loop's thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "daemon/base/call.h"
#include "daemon/net/connection.h"
#include "daemon/net/event_loop.h"
#include "daemon/net/listener.h"

namespace hearth {

class Server {
 public:
  // `loop` and `handler` must outlive the server. `on_activity` is called when a connection opens
  // or closes and, while the server drains, when a connection may have stopped being busy.
  static Result<std::unique_ptr<Server>> Start(EventLoop& loop, Listener listener,
                                               CallHandler& handler,
                                               std::function<void()> on_activity);

  // Cancels every call, and tells each client that the daemon is stopping.
  ~Server();

  void LimitConnectionsPerUid(int most) { most_per_uid_ = most; }
  void TrustGateways(std::vector<uid_t> users) { trusted_gateways_ = std::move(users); }

  // Stops accepting connections and requests. Open requests continue.
  void Drain();

  bool has_connections() const { return !connections_.empty(); }
  // Whether a request is open, or an answer is not yet sent.
  bool busy() const;

 private:
  Server(EventLoop& loop, Listener listener, CallHandler& handler,
         std::function<void()> on_activity)
      : loop_(loop),
        listener_(std::move(listener)),
        handler_(handler),
        on_activity_(std::move(on_activity)) {}

  void Listen();
  void Accept();
  void Admit(UniqueFd socket, Status admitted);
  Status CheckRoom(uid_t uid) const;
  Status CheckRoomFor(uid_t uid, int counted) const;

  EventLoop& loop_;
  std::optional<Listener> listener_;
  CallHandler& handler_;
  std::function<void()> on_activity_;
  int most_per_uid_ = 0;
  std::vector<uid_t> trusted_gateways_;
  bool warned_of_namespace_ = false;
  // Closed when descriptors run out, so that a client can be accepted and told why.
  UniqueFd spare_;
  UvHandle<uv_poll_t> poll_;
  Timer retry_{loop_, [this] { Listen(); }};
  RefusalLog refusals_;
  std::set<std::shared_ptr<Connection>> connections_;
};

}  // namespace hearth
