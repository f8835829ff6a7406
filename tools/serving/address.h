// Network addresses, as the gateway and `hearth wyoming` take them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace hearth::serving {

// Returns the host part of "HOST", "HOST:PORT" or "[HOST]:PORT".
std::string HostOf(const std::string& address);
// Nothing unless the address has both a host and a port.
std::optional<uint16_t> PortOf(const std::string& address);

bool IsLoopback(const std::string& host);

class Subnet {
 public:
  // "ADDRESS" or "ADDRESS/BITS", in IPv4 or IPv6.
  static std::optional<Subnet> Parse(const std::string& text);

  bool Contains(const std::string& host) const;

 private:
  std::array<uint8_t, 16> address_{};  // An IPv4 address is mapped into IPv6.
  unsigned bits_ = 128;
};

}  // namespace hearth::serving
