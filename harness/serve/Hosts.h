// Tells a request that a foreign web page has made from one of the user's own programs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nc {

/// A page cannot forge `Origin`, which names the page, nor `Host`, which keeps the page's own name
/// even once that has been pointed at this machine (DNS rebinding).
struct TrustedHosts {
  /// Takes a header's value: a name or an address, perhaps with a port.
  bool trustsHost(std::string_view host) const;
  /// `host` is the request's own.
  bool trustsOrigin(std::string_view origin, std::string_view host) const;

  /// Beside localhost and the loopback's addresses.
  std::vector<std::string> names;
  /// A server on a network cannot know by what names it is reached.
  bool anyHost = false;
};

/// Whether this is such an address of IPv4 or IPv6, in numbers.
bool isLoopbackAddress(const std::string &address);

/// Names in HTTP are ASCII, and their case means nothing.
bool isSameName(std::string_view one, std::string_view other);

} // namespace nc
