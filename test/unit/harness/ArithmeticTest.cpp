// What is too long for a small model's context. python/tests/test_generate.py compares with Python.
#include "harness/serve/Arithmetic.h"

#include <gtest/gtest.h>

namespace nc {
namespace {

std::string valueOf(const std::string &expression) {
  return evaluateArithmetic(expression).value_or("none");
}

std::string powerOfTen(size_t exponent) { return "1" + std::string(exponent, '0'); }

TEST(Arithmetic, LargeIntegersAreExactAndTheirQuotientsRoundToNearest) {
  EXPECT_EQ(valueOf("99999999999999999999*99999999999999999999"),
            "9999999999999999999800000000000000000001");
  EXPECT_EQ(valueOf(powerOfTen(400) + "/" + powerOfTen(399)), "10.0");
  EXPECT_EQ(valueOf("90071992547409930000000001/10000000000"), "9007199254740994.0");
  EXPECT_EQ(valueOf("1/" + powerOfTen(320)), "1e-320");
}

TEST(Arithmetic, OverflowIsAsInPython) {
  EXPECT_EQ(valueOf(powerOfTen(400) + "/1"), "none");
  EXPECT_EQ(valueOf(powerOfTen(400) + "*1.0"), "none");
  EXPECT_EQ(valueOf("-" + powerOfTen(400) + ".0"), "-inf");
  EXPECT_EQ(valueOf(powerOfTen(400) + ".0*0"), "nan");
  EXPECT_EQ(valueOf("0." + std::string(400, '0') + "1"), "0.0");
}

TEST(Arithmetic, SizeAndDepthAreLimited) {
  EXPECT_EQ(valueOf(powerOfTen(999)), powerOfTen(999));
  EXPECT_EQ(valueOf(powerOfTen(1000)), "none");
  EXPECT_EQ(valueOf(std::string(100, '(') + "1" + std::string(100, ')')), "1");
  EXPECT_EQ(valueOf(std::string(101, '(') + "1" + std::string(101, ')')), "none");
  EXPECT_EQ(valueOf(std::string(102, '-') + "1"), "none");
}

} // namespace
} // namespace nc
