#include "daemon/net/listener.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/base/call.h"
#include "daemon/base/private_folder.h"
#include "ipc/framing.h"
#include "ipc/socket.h"

namespace hearth {
namespace {

Status RemoveStaleSocket(const Path& path) {
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0) return {};
  if (!S_ISSOCK(info.st_mode)) {
    return Fail(ErrorCode::kAlreadyExists, "{} exists and is not a socket", path.string());
  }
  const UniqueFd probe(ipc::ConnectTo(path));
  if (probe) {
    return Fail(ErrorCode::kAlreadyExists,
                "another daemon is listening at {}; stop it, or pass another --socket",
                path.string());
  }
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) return ErrnoFailure("replace", path);
  return {};
}

}  // namespace

Result<Listener> Listener::Open(const Path& path) {
  if (const int passed = sd_listen_fds(/*unset_environment=*/1); passed > 0) {
    if (passed > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
      return Fail(ErrorCode::kInvalidArgument,
                  "the socket unit must pass one listening Unix stream socket");
    }
    return Listener(UniqueFd(SD_LISTEN_FDS_START), {});
  }
  if (path.has_parent_path()) HEARTH_TRY(CreatePrivateFolder(path.parent_path()));
  HEARTH_TRY(RemoveStaleSocket(path));
  // The socket is open to all: its folder decides who may connect.
  const mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
  UniqueFd socket(ipc::ListenAt(path));
  umask(mask);
  if (!socket) return ErrnoFailure("listen at", path);
  return Listener(std::move(socket), path);
}

void Listener::RefuseWaiting(const std::string& reason) {
  constexpr int kSocket = SD_LISTEN_FDS_START;
  std::string frame;
  if (sd_listen_fds(/*unset_environment=*/1) < 1 ||
      fcntl(kSocket, F_SETFL, fcntl(kSocket, F_GETFL) | O_NONBLOCK) != 0 ||
      !ipc::AppendFrame(ErrorEvent(ipc::Error::UNAVAILABLE, reason), ipc::kMaxEventBytes, frame))
    return;
  // No more than can have been waiting, so that clients who try again cannot keep it here.
  for (int count = 0; count < SOMAXCONN; ++count) {
    const UniqueFd client(accept4(kSocket, nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) return;
    ipc::SendSome(client.get(), frame);
  }
}

Listener::~Listener() {
  if (!bound_.empty()) unlink(bound_.c_str());
}

}  // namespace hearth
