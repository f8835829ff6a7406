#include "tools/gateway/access.h"

#include <strings.h>

#include <algorithm>

#include "tools/gateway/api_error.h"
#include "tools/serving/address.h"
#include "tools/serving/caller.h"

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

void Access::CheckHostAndOrigin(const std::string& host, const std::string& origin) const {
  if (key.empty() && !serving::IsLoopback(serving::HostOf(host))) {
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
  return Unwrap(
      serving::ConnectFor({http_socket, host, /*is_invited=*/!key.empty()}, daemon_socket));
}

}  // namespace hearth::gateway
