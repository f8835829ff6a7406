#include "daemon/config/permissions.h"

#include <unistd.h>

#include <algorithm>

namespace hearth {
namespace {

bool IsIn(const Peer& peer, gid_t group) { return std::ranges::count(peer.groups, group) > 0; }

}  // namespace

bool OwnsTheDaemon(const Peer& peer) { return peer.uid == 0 || peer.uid == geteuid(); }

Status CheckMayChangeRegistry(const Config& config, const Peer& peer) {
  const bool is_admin = config.admin_group && IsIn(peer, *config.admin_group);
  if (!peer.through_gateway && (OwnsTheDaemon(peer) || is_admin)) return {};
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: only root, the daemon's user and its admin_group may change the "
              "registry");
}

Status CheckMayForget(const Peer& peer, uid_t uid) {
  if (peer.uid == uid || (peer.uid == 0 && !peer.through_gateway)) return {};
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: only root may erase what another user has");
}

Status CheckMayBackUpOrRestore(const Peer& peer) {
  if (OwnsTheDaemon(peer) && !peer.through_gateway) return {};
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: only root and the daemon's user may back up or restore");
}

Status CheckMayUse(const Config& config, const Peer& peer, const std::string& model) {
  const auto list = config.access.find(model);
  if (list == config.access.end() || OwnsTheDaemon(peer) ||
      std::ranges::count(list->second.users, peer.uid) > 0 ||
      std::ranges::any_of(list->second.groups, [&](gid_t group) { return IsIn(peer, group); })) {
    return {};
  }
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: uid {} is not on the access list of model '{}'", peer.uid, model);
}

}  // namespace hearth
