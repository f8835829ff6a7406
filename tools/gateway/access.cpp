#include "tools/gateway/access.h"

#include <arpa/inet.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>

#include "tools/gateway/api_error.h"
#include "tools/gateway/caller.h"

namespace hearth::gateway {
namespace {

// A constant-time comparison: the time does not reveal where the two differ.
bool IsSecret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t at = 0; at < given.size(); ++at) {
    difference |= static_cast<uint8_t>(given[at] ^ secret[at % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

std::string HostOf(const std::string& address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return address.substr(0, address.rfind(':'));
}

bool IsLoopback(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1)
    return IN6_IS_ADDR_LOOPBACK(&six) ||
           (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == IN_LOOPBACKNET);
  return strcasecmp(host.c_str(), "localhost") == 0;
}

void Access::CheckHostAndOrigin(const std::string& host, const std::string& origin) const {
  if (key.empty() && !IsLoopback(HostOf(host))) {
    throw ApiError(403, "without a key, the Host must be localhost or a loopback address");
  }
  if (!origin.empty() && std::ranges::count(origins, origin) == 0) {
    throw ApiError(403, "the Origin is not among those of the gateway's --allow-origin");
  }
}

void Access::CheckKey(const std::string& authorization, const std::string& api_key) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (key.empty() || IsSecret(api_key, key) ||
      (strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) == 0 &&
       IsSecret(std::string_view(authorization).substr(kScheme.size()), key))) {
    return;
  }
  throw ApiError(401, "the API key is missing or wrong", "invalid_api_key");
}

client::Client Access::Connect(int http_socket, const std::string& host) const {
  const auto as_gateway = [&] { return Unwrap(client::Client::Connect(daemon_socket)); };
  if (!key.empty() && !IsLoopback(host)) return as_gateway();
  const Result<uid_t> caller = CallerOf(http_socket);
  if (!caller && key.empty()) throw ApiError(403, caller.error().message);
  if (!caller || *caller == geteuid()) return as_gateway();
  auto as_caller = client::Client::ConnectForUser(daemon_socket, *caller, GroupsOf(*caller));
  if (as_caller || as_caller.error().code != HEARTH_ERROR_PERMISSION_DENIED)
    return Unwrap(std::move(as_caller));
  if (!key.empty() || *caller == 0) return as_gateway();
  throw ApiError(403,
                 fmt::format("without a key, this gateway serves only its own user and root: {}",
                             as_caller.error().message));
}

}  // namespace hearth::gateway
