#include "tools/serving/caller.h"

#include <grp.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/user_namespace.h"
#include "tools/serving/address.h"

namespace hearth::serving {
namespace {

union Address {
  sockaddr any;
  sockaddr_in four;
  sockaddr_in6 six;
};

void CopyAddress(const Address& from, __be32 (&host)[4], __be16& port) {
  if (from.any.sa_family == AF_INET) {
    host[0] = from.four.sin_addr.s_addr;
    port = from.four.sin_port;
  } else {
    std::memcpy(host, &from.six.sin6_addr, sizeof host);
    port = from.six.sin6_port;
  }
}

Failure Unknown() { return ErrnoFailure("learn from the kernel (CONFIG_INET_DIAG)", "who calls"); }

// Asks the kernel which user owns the socket at the other end of `connection`, which must be in
// this network namespace. See sock_diag(7).
Result<uid_t> CallerOf(int connection) {
  Address own{}, other{};
  socklen_t own_size = sizeof own, other_size = sizeof other;
  if (getsockname(connection, &own.any, &own_size) != 0 ||
      getpeername(connection, &other.any, &other_size) != 0)
    return Unknown();
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{{.nlmsg_len = sizeof question,
              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
              .nlmsg_flags = NLM_F_REQUEST},
             {.sdiag_family = static_cast<uint8_t>(own.any.sa_family),
              .sdiag_protocol = IPPROTO_TCP,
              .idiag_states = 1 << TCP_ESTABLISHED}};
  inet_diag_sockid& id = question.body.id;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  CopyAddress(other, id.idiag_src, id.idiag_sport);
  CopyAddress(own, id.idiag_dst, id.idiag_dport);

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr error;
    };
  } answer{};
  const UniqueFd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &question, sizeof question, 0) < 0 ||
      recv(kernel.get(), &answer, sizeof answer, 0) < 0)
    return Unknown();
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    errno = -answer.error.error;
    return Unknown();
  }
  // The kernel also answers with a socket that its process has closed, whose uid it may give as 0,
  // or with a listener on the same port.
  if (answer.found.idiag_state != TCP_ESTABLISHED || answer.found.idiag_inode == 0)
    return Fail(ErrorCode::kPermissionDenied, "the caller has closed its connection");
  HEARTH_TRY(CheckUidIsMapped(answer.found.idiag_uid));
  return answer.found.idiag_uid;
}

// Looks the user's groups up in the system's databases, because the kernel reports only the uid.
std::vector<uint32_t> GroupsOf(uid_t uid) {
  passwd entry{}, *user = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(uid, &entry, strings.data(), strings.size(), &user);
  std::vector<uint32_t> groups;
  if (user == nullptr) return groups;
  // A call with too little room fails, and gives the count.
  int count = 0;
  while (getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count) < 0) groups.resize(count);
  groups.resize(count);
  return groups;
}

}  // namespace

client::Result<client::Client> ConnectFor(const Caller& caller, const std::string& daemon_socket) {
  const auto as_server = [&] { return client::Client::Connect(daemon_socket); };
  if (caller.is_invited && !IsLoopback(caller.host)) return as_server();
  const Result<uid_t> uid = CallerOf(caller.connection);
  if (!uid && !caller.is_invited)
    return client::Error{HEARTH_ERROR_PERMISSION_DENIED, uid.error().message};
  if (!uid || *uid == geteuid()) return as_server();
  auto as_caller = client::Client::ConnectForUser(daemon_socket, *uid, GroupsOf(*uid));
  if (as_caller || as_caller.error().code != HEARTH_ERROR_PERMISSION_DENIED) return as_caller;
  if (caller.is_invited || *uid == 0) return as_server();
  return client::Error{
      HEARTH_ERROR_PERMISSION_DENIED,
      "this server serves only its own user and root: " + as_caller.error().message};
}

}  // namespace hearth::serving
