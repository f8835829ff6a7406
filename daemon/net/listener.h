// The listening socket.
#pragma once

#include <utility>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

class Listener {
 public:
  // Takes the socket that systemd passed, if there is one. Otherwise binds `path`, and replaces a
  // socket there that nobody listens on. Call it before any thread starts.
  static Result<Listener> Open(const Path& path);

  // For a daemon that cannot start: sends `reason` to the clients that are queued on systemd's
  // socket, which would otherwise wait for ever. Does nothing without such a socket, or after Open.
  static void RefuseWaiting(const std::string& reason);

  Listener(Listener&& other) noexcept
      : socket_(std::move(other.socket_)), bound_(std::exchange(other.bound_, {})) {}
  ~Listener();

  int fd() const { return socket_.get(); }
  std::string Describe() const { return bound_.empty() ? "systemd's socket" : bound_.string(); }

 private:
  Listener(UniqueFd socket, Path bound) : socket_(std::move(socket)), bound_(std::move(bound)) {}

  UniqueFd socket_;
  Path bound_;  // Empty if the socket is systemd's, and so not ours to remove.
};

}  // namespace hearth
