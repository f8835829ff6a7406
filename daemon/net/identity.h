// Who is at the other end of a connection.
#pragma once

#include <span>

#include "daemon/base/call.h"

namespace hearth {

// The caller as the kernel saw it when it connected. Refuses one that could be any of several.
Status Identify(int socket, Peer& peer);

// For a Hello that names a user: makes that user the peer, if the caller is a trusted gateway.
Status ActFor(const ipc::Hello& hello, std::span<const uid_t> trusted_gateways, Peer& peer);

// The number that a user's conversations, caches and shares go by. It is the uid, except for one
// of systemd's dynamic users, whose uid passes to another service later: then it is made of the
// user's name.
uid_t AccountOf(uid_t uid);

}  // namespace hearth
