#include "daemon/net/server.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "engine/base/log.h"

namespace hearth {
namespace {

// Half of the usual limit on descriptors, and no one user can take them all.
constexpr size_t kMaxConnections = 512;
constexpr ptrdiff_t kMaxConnectionsPerUid = 128;

// Out of descriptors, the listener stays readable, and watching it would spin.
constexpr uint64_t kAcceptRetryMilliseconds = 500;

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(EventLoop& loop, Listener listener,
                                              CallHandler& handler) {
  std::unique_ptr<Server> server(new Server(loop, std::move(listener), handler));
  HEARTH_ASSIGN(server->poll_, loop.Open(server.get(), uv_poll_init, server->listener_.fd()));
  HEARTH_ASSIGN(server->retry_, loop.Open(server.get(), uv_timer_init));
  server->Listen();
  return server;
}

Server::~Server() {
  for (const auto& connection : std::exchange(connections_, {})) {
    connection->Abort(ipc::Error::UNAVAILABLE, "the daemon is stopping");
  }
}

void Server::Listen() {
  uv_poll_start(poll_.get(), UV_READABLE,
                [](uv_poll_t* handle, int, int) { static_cast<Server*>(handle->data)->Accept(); });
}

void Server::Accept() {
  UniqueFd socket(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket) {
    try {
      return Admit(std::move(socket));
    } catch (const std::bad_alloc&) {
      errno = ENOMEM;
    }
  }
  if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
  Log(LogLevel::kWarning, "cannot accept a connection: {}", std::generic_category().message(errno));
  uv_poll_stop(poll_.get());
  const uv_timer_cb resume = [](uv_timer_t* timer) { static_cast<Server*>(timer->data)->Listen(); };
  uv_timer_start(retry_.get(), resume, kAcceptRetryMilliseconds, /*repeat=*/0);
}

void Server::Admit(UniqueFd socket) {
  ucred caller{};
  socklen_t size = sizeof caller;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0) return;
  const auto connection = std::make_shared<Connection>(
      handler_, std::move(socket), caller.uid,
      [this](const std::shared_ptr<Connection>& closed) { connections_.erase(closed); });
  Status admitted = CheckRoomFor(caller.uid);
  if (admitted) admitted = connection->Start(loop_);
  if (!admitted) return connection->Abort(ipc::Error::RESOURCE_EXHAUSTED, admitted.error().message);
  connections_.insert(connection);
}

Status Server::CheckRoomFor(uid_t uid) const {
  if (connections_.size() >= kMaxConnections) {
    return Fail(ErrorCode::kResourceExhausted, "the daemon has its limit of {} connections",
                kMaxConnections);
  }
  const auto same_user = [&](const auto& connection) { return connection->uid() == uid; };
  if (std::count_if(connections_.begin(), connections_.end(), same_user) >= kMaxConnectionsPerUid) {
    return Fail(ErrorCode::kResourceExhausted, "a user may have at most {} connections",
                kMaxConnectionsPerUid);
  }
  return {};
}

}  // namespace hearth
