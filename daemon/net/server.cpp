#include "daemon/net/server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "daemon/net/identity.h"
#include "engine/base/log.h"

namespace hearth {
namespace {

// Half of the usual limit on descriptors.
constexpr size_t kMaxConnections = 512;

// Beyond those, so that root can always look at the status.
constexpr size_t kConnectionsForRoot = 16;

// When accepting fails, the listener stays readable, and watching it would spin.
constexpr std::chrono::milliseconds kAcceptRetry(500);

UniqueFd AnyDescriptor() { return UniqueFd(open("/", O_PATH | O_CLOEXEC)); }

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(EventLoop& loop, Listener listener,
                                              CallHandler& handler,
                                              std::function<void()> on_activity) {
  std::unique_ptr<Server> server(
      new Server(loop, std::move(listener), handler, std::move(on_activity)));
  HEARTH_ASSIGN(server->poll_, loop.Open(server.get(), uv_poll_init, server->listener_->fd()));
  server->spare_ = AnyDescriptor();
  server->Listen();
  return server;
}

// NOLINTNEXTLINE(bugprone-exception-escape): shared_from_this cannot fail for what we own.
Server::~Server() {
  on_activity_ = [] {};
  for (const auto& connection : std::exchange(connections_, {})) {
    connection->Abort(ipc::Error::UNAVAILABLE, "the daemon is stopping");
  }
}

void Server::Drain() {
  retry_.Stop();
  poll_.reset();
  listener_.reset();
  for (const auto& connection : connections_) connection->Drain(on_activity_);
}

bool Server::busy() const { return std::ranges::any_of(connections_, &Connection::busy); }

void Server::Listen() {
  uv_poll_start(poll_.get(), UV_READABLE,
                [](uv_poll_t* handle, int, int) { static_cast<Server*>(handle->data)->Accept(); });
}

void Server::Accept() {
  if (!spare_) spare_ = AnyDescriptor();
  const auto accept = [this] {
    return UniqueFd(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
  };
  try {
    if (UniqueFd socket = accept()) return Admit(std::move(socket), {});
    if (errno == EMFILE || errno == ENFILE) {
      spare_ = UniqueFd();
      if (UniqueFd socket = accept()) {
        Log(LogLevel::kWarning, "refused a connection: too many open files");
        Admit(std::move(socket), Fail(ErrorCode::kResourceExhausted,
                                      "the daemon has too many open files; try again later"));
        spare_ = AnyDescriptor();
        return;
      }
    }
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
  Log(LogLevel::kWarning, "cannot accept a connection: {}", std::generic_category().message(errno));
  uv_poll_stop(poll_.get());
  retry_.Start(kAcceptRetry);
}

void Server::Admit(UniqueFd socket, Status admitted) {
  auto peer = std::make_shared<Peer>();
  if (admitted) {
    admitted = Identify(socket.get(), *peer);
    if (!admitted && !std::exchange(warned_of_namespace_, true))
      Log(LogLevel::kWarning, "refused a connection: {}", admitted.error().message);
  }
  const auto act_for = [this](const ipc::Hello& hello, Peer& gateway) {
    return ActFor(hello, trusted_gateways_, gateway).and_then([&] {
      return CheckRoomFor(gateway.account, /*counted=*/1);
    });
  };
  const auto connection =
      std::make_shared<Connection>(loop_, handler_, refusals_, std::move(socket), std::move(peer),
                                   act_for, [this](const std::shared_ptr<Connection>& closed) {
                                     connections_.erase(closed);
                                     on_activity_();
                                   });
  if (admitted) admitted = CheckRoom(connection->uid());
  if (admitted) admitted = CheckRoomFor(connection->uid(), /*counted=*/0);
  if (admitted) admitted = connection->Start();
  if (!admitted) {
    const bool denied = admitted.error().code == ErrorCode::kPermissionDenied;
    return connection->Abort(
        denied ? ipc::Error::PERMISSION_DENIED : ipc::Error::RESOURCE_EXHAUSTED,
        admitted.error().message);
  }
  connections_.insert(connection);
  on_activity_();
}

Status Server::CheckRoom(uid_t uid) const {
  if (connections_.size() >= kMaxConnections + (uid == 0 ? kConnectionsForRoot : 0)) {
    return Fail(ErrorCode::kResourceExhausted, "the daemon has its limit of {} connections",
                kMaxConnections);
  }
  return {};
}

// `counted` is 1 if the connection in question is among the open ones already.
Status Server::CheckRoomFor(uid_t uid, int counted) const {
  const auto same_user = [&](const auto& connection) { return connection->uid() == uid; };
  if (std::count_if(connections_.begin(), connections_.end(), same_user) - counted >=
      most_per_uid_) {
    return Fail(ErrorCode::kResourceExhausted, "a user may have at most {} connections",
                most_per_uid_);
  }
  return {};
}

}  // namespace hearth
