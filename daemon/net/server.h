// Accepts connections, and owns them. Belongs to the loop's thread.
#pragma once

#include <memory>
#include <set>

#include "daemon/call.h"
#include "daemon/net/connection.h"
#include "daemon/net/event_loop.h"
#include "daemon/net/listener.h"

namespace hearth {

class Server {
 public:
  // `loop` and `handler` must outlive the server.
  static Result<std::unique_ptr<Server>> Start(EventLoop& loop, Listener listener,
                                               CallHandler& handler);

  // Cancels every call, and tells each client that the daemon is stopping.
  ~Server();

 private:
  Server(EventLoop& loop, Listener listener, CallHandler& handler)
      : loop_(loop), listener_(std::move(listener)), handler_(handler) {}

  void Listen();
  void Accept();
  void Admit(UniqueFd socket);
  Status CheckRoomFor(uid_t uid) const;

  EventLoop& loop_;
  Listener listener_;
  CallHandler& handler_;
  UvHandle<uv_poll_t> poll_;
  UvHandle<uv_timer_t> retry_;
  std::set<std::shared_ptr<Connection>> connections_;
};

}  // namespace hearth
