#include "tools/serving/address.h"

#include <arpa/inet.h>
#include <strings.h>

#include <charconv>

namespace hearth::serving {
namespace {

std::optional<uint16_t> ParseDigits(std::string_view digits) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string HostOf(const std::string& address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return address.substr(0, address.rfind(':'));
}

std::optional<uint16_t> PortOf(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || HostOf(address).empty()) return std::nullopt;
  return ParseDigits(address.substr(colon + 1));
}

bool IsLoopback(const std::string& host) {
  for (const char* text : {"127.0.0.0/8", "::1"}) {
    if (const auto subnet = Subnet::Parse(text); subnet && subnet->Contains(host)) return true;
  }
  return strcasecmp(host.c_str(), "localhost") == 0;
}

std::optional<Subnet> Subnet::Parse(const std::string& text) {
  const size_t slash = text.find('/');
  const std::string host = text.substr(0, slash);
  const bool is_four = host.find(':') == std::string::npos;
  Subnet subnet;
  if (inet_pton(AF_INET6, (is_four ? "::ffff:" + host : host).c_str(), subnet.address_.data()) != 1)
    return std::nullopt;
  if (slash == std::string::npos) return subnet;
  subnet.bits_ = ParseDigits(text.substr(slash + 1)).value_or(UINT16_MAX) + (is_four ? 96 : 0);
  return subnet.bits_ <= 128 ? std::optional(subnet) : std::nullopt;
}

bool Subnet::Contains(const std::string& host) const {
  const std::optional<Subnet> other = Parse(host);
  if (!other || host.find('/') != std::string::npos) return false;
  for (unsigned bit = 0; bit < bits_; ++bit) {
    if (((address_[bit / 8] ^ other->address_[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

}  // namespace hearth::serving
