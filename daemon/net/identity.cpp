#include "daemon/net/identity.h"

#include <pwd.h>
#include <sys/socket.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/user_namespace.h"

namespace hearth {
namespace {

// As https://systemd.io/UIDS-GIDS/ has them. It also advises against any uid from 2^31 on.
constexpr uid_t kFirstDynamicUid = 61184, kLastDynamicUid = 65519;
constexpr uid_t kFirstNamedAccount = uid_t{1} << 31, kNamedAccounts = kFirstNamedAccount - 1;

}  // namespace

uid_t AccountOf(uid_t uid) {
  if (uid < kFirstDynamicUid || uid > kLastDynamicUid) return uid;
  passwd entry{}, *found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return uid;
  return kFirstNamedAccount +
         XXH3_64bits(found->pw_name, std::strlen(found->pw_name)) % kNamedAccounts;
}

Status Identify(int socket, Peer& peer) {
  ucred caller{};
  socklen_t size = sizeof caller;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0)
    return ErrnoFailure("identify", "the caller");
  peer.uid = caller.uid;
  peer.account = AccountOf(caller.uid);
  // The first call fails, and gives the size.
  size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  peer.groups.resize(size / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0)
    peer.groups.clear();
  peer.groups.push_back(caller.gid);
  std::erase_if(peer.groups, [](gid_t group) { return !IsGidMapped(group); });
  return CheckUidIsMapped(caller.uid);
}

Status ActFor(const ipc::Hello& hello, std::span<const uid_t> trusted_gateways, Peer& peer) {
  if (std::ranges::count(trusted_gateways, peer.uid) == 0) {
    return Fail(ErrorCode::kPermissionDenied,
                "permission denied: uid {} may not act for uid {}, as it is not among the daemon's "
                "trusted_gateways",
                peer.uid, hello.for_uid());
  }
  peer.uid = hello.for_uid();
  peer.account = AccountOf(peer.uid);
  peer.groups.assign(hello.for_groups().begin(), hello.for_groups().end());
  peer.through_gateway = true;
  return CheckUidIsMapped(peer.uid);
}

}  // namespace hearth
