// Where a daemon keeps its socket and files when nothing says otherwise. The daemon and its clients
// must agree on these. An empty result means that this user has no such place.
#pragma once

#include <string>
#include <vector>

namespace hearth::ipc {

inline constexpr char kSystemSocket[] = "/run/hearth/hearth.sock";

std::string UserConfigFolder();
std::string UserStateFolder();

// In XDG_RUNTIME_DIR, or else in the state folder: a name in /tmp could be taken by another user.
std::string UserSocket();

// The sockets that a client tries, in order. One that is `requested`, or named by HEARTH_SOCKET,
// is the only one.
std::vector<std::string> SocketCandidates(const std::string& requested);

}  // namespace hearth::ipc
