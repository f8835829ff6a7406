// The default locations of a daemon's socket and files, on which the daemon and its clients must
// agree. An empty result means that this user has no such location.
#pragma once

#include <string>
#include <vector>

namespace hearth::ipc {

inline constexpr char kSystemSocket[] = "/run/hearth/hearth.sock";

std::string UserConfigFolder();
std::string UserStateFolder();

// The socket is in XDG_RUNTIME_DIR, or else in the state folder. It is never in /tmp, where another
// user could take the name first.
std::string UserSocket();

// Returns the sockets that a client tries, in order. If a socket is `requested`, or else named by
// HEARTH_SOCKET, only that one is tried.
std::vector<std::string> SocketCandidates(const std::string& requested);

}  // namespace hearth::ipc
