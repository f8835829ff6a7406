// Who may do what. docs/daemon.md has the table.
#pragma once

#include <string>

#include "daemon/base/call.h"
#include "daemon/config/config.h"

namespace hearth {

// Whether the peer is root or the daemon's user. Such a peer sees every user's apps in the status.
bool OwnsTheDaemon(const Peer& peer);

Status CheckMayChangeRegistry(const Config& config, const Peer& peer);
Status CheckMayForget(const Peer& peer, uid_t uid);
Status CheckMayBackUpOrRestore(const Peer& peer);
Status CheckMayUse(const Config& config, const Peer& peer, const std::string& model);

}  // namespace hearth
