#include "harness/serve/Hosts.h"

#include <algorithm>
#include <arpa/inet.h>
#include <strings.h>

namespace nc {

/// Without the port, the brackets of IPv6, or the root's dot.
static std::string nameIn(std::string_view host) {
  size_t colon = host.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && host[colon] == ':' &&
      (host.starts_with('[') || host.find(':') == colon))
    host = host.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  return std::string(host.substr(0, host.size() - (host.ends_with('.') ? 1 : 0)));
}

static bool isKnown(const std::string &name, const std::vector<std::string> &names) {
  return isSameName(name, "localhost") || isLoopbackAddress(name) ||
         std::ranges::any_of(
             names, [&](const std::string &known) { return isSameName(name, nameIn(known)); });
}

bool TrustedHosts::trustsHost(std::string_view host) const {
  return anyHost || isKnown(nameIn(host), names);
}

bool TrustedHosts::trustsOrigin(std::string_view origin, std::string_view host) const {
  // A sandboxed page calls itself "null".
  size_t scheme = origin.find("://");
  if (scheme == std::string_view::npos)
    return false;
  std::string name = nameIn(origin.substr(scheme + 3));
  return isKnown(name, names) || (anyHost && isSameName(name, nameIn(host)));
}

bool isLoopbackAddress(const std::string &address) {
  in6_addr six{};
  if (inet_pton(AF_INET6, address.c_str(), &six) == 1)
    return IN6_IS_ADDR_LOOPBACK(&six) ||
           (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == IN_LOOPBACKNET);
  in_addr four{};
  return inet_pton(AF_INET, address.c_str(), &four) == 1 &&
         ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool isSameName(std::string_view one, std::string_view other) {
  return one.size() == other.size() && strncasecmp(one.data(), other.data(), one.size()) == 0;
}

} // namespace nc
