// Who is at the other end of a connection.
#pragma once

#include <span>

#include "daemon/base/call.h"

namespace hearth {

// Fills in the uid and groups that the client had when it connected. Fails for a uid that the
// daemon's user namespace does not map, since that uid could stand for several users.
Status Identify(int socket, Peer& peer);

// Makes the user that `hello` names the peer. Fails unless the client is a trusted gateway.
Status ActFor(const ipc::Hello& hello, std::span<const uid_t> trusted_gateways, Peer& peer);

// Returns the account number that keys a user's conversations, caches and fair shares. Normally
// that is the uid. systemd reuses the uids of its dynamic users for other services, so their
// account number is derived from the user's name instead.
uid_t AccountOf(uid_t uid);

}  // namespace hearth
