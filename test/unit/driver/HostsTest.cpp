#include "harness/serve/Hosts.h"
#include "test/unit/Support.h"

namespace nc {
namespace {

TEST(Hosts, AServerOnANetworkTakesAnyHostButNoForeignOrigin) {
  TrustedHosts trusted{{"app.example"}, true};
  EXPECT_TRUE(trusted.trustsHost("gpu7:8000"));
  EXPECT_TRUE(trusted.trustsOrigin("http://GPU7:3000", "gpu7:8000"));
  EXPECT_TRUE(trusted.trustsOrigin("https://app.example", "gpu7:8000"));
  EXPECT_FALSE(trusted.trustsOrigin("https://evil.example", "gpu7:8000"));
  EXPECT_FALSE(trusted.trustsOrigin("null", "null"));
}

TEST(Hosts, OnTheLoopbackAnOriginGainsNothingByMatchingItsHost) {
  EXPECT_FALSE(TrustedHosts().trustsOrigin("http://evil.example", "evil.example"));
}

TEST(Hosts, TheLoopbackHasManyAddresses) {
  for (const char *address : {"127.0.0.1", "127.255.0.9", "::1", "::ffff:127.0.0.1"})
    EXPECT_TRUE(isLoopbackAddress(address)) << address;
  for (const char *address : {"0.0.0.0", "::", "128.0.0.1", "::ffff:192.0.2.1", "127.example", ""})
    EXPECT_FALSE(isLoopbackAddress(address)) << address;
}

} // namespace
} // namespace nc
