// Every answer of the mask is held against its definition, for all small ranges.
#include "dialect/ir/KeyMask.h"

#include <gtest/gtest.h>

namespace nc {
namespace {

constexpr int64_t Queries = 6, Keys = 7;

/// The words of `nc.attention`'s reference.
bool isSeen(const KeyRange &range, int64_t query, int64_t j) {
  int64_t p = query + range.offset;
  return (j <= p || !range.causal) && (!range.window || p - j < *range.window || j < range.leading);
}

void forEachRange(llvm::function_ref<void(const KeyRange &)> check) {
  for (bool causal : {false, true})
    for (int64_t window : {0, 1, 2, 5, 6, 9, INT32_MAX})
      for (int64_t leading : {0, 1, 3, 7, INT32_MAX})
        for (int64_t offset : {-8, -2, 0, 1, 3, 12}) {
          SCOPED_TRACE(testing::Message() << "causal " << causal << " window " << window
                                          << " leading " << leading << " offset " << offset);
          check({causal, window ? std::optional(window) : std::nullopt, leading, offset});
        }
}

void forEachRun(int64_t length, llvm::function_ref<void(int64_t, int64_t)> check) {
  for (int64_t begin = 0; begin < length; ++begin)
    for (int64_t end = begin + 1; end <= length; ++end)
      check(begin, end);
}

int64_t countSeen(const KeyRange &range, int64_t q0, int64_t q1, int64_t j0, int64_t j1) {
  int64_t count = 0;
  for (int64_t query = q0; query < q1; ++query)
    for (int64_t j = j0; j < j1; ++j)
      count += isSeen(range, query, j);
  return count;
}

TEST(KeyMask, BothFormsOfSeesFollowTheReference) {
  forEachRange([](const KeyRange &range) {
    HostMask mask(range), trimmed(range.trimmed(Queries, Keys));
    for (int64_t query = 0; query < Queries; ++query)
      for (int64_t j = 0; j < Keys; ++j) {
        int64_t p = mask.positionOf(query);
        EXPECT_EQ(mask.sees(p, j).value_or(true), isSeen(range, query, j));
        EXPECT_EQ(trimmed.sees(p, j).value_or(true), isSeen(range, query, j));
        EXPECT_EQ(trimmed.seesOneKey(p, j).value_or(true), isSeen(range, query, j));
      }
  });
}

TEST(KeyMask, KeysOfQueriesAreThoseThatAnySees) {
  forEachRange([](const KeyRange &range) {
    forEachRun(Queries, [&](int64_t q0, int64_t q1) {
      auto [leading, begin, end] = HostMask(range).keysOf(q0, q1, Keys);
      for (int64_t j = 0; j < Keys; ++j)
        EXPECT_EQ(j < leading || (begin <= j && j < end), countSeen(range, q0, q1, j, j + 1) > 0);
      if (q1 == q0 + 1)
        EXPECT_LE(leading + end - begin, range.mostKeys(Keys));
    });
  });
}

TEST(KeyMask, QueriesOfKeysAreThoseThatSeeAny) {
  forEachRange([](const KeyRange &range) {
    forEachRun(Keys, [&](int64_t j0, int64_t j1) {
      HostMask mask(range);
      int64_t begin = mask.queriesBegin(j0), end = mask.queriesEnd(j0, j1 - j0, Queries);
      for (int64_t query = 0; query < Queries; ++query)
        EXPECT_EQ(begin <= query && query < end, countSeen(range, query, query + 1, j0, j1) > 0);
    });
  });
}

TEST(KeyMask, ATileThatHidesAPairIsFound) {
  forEachRange([](const KeyRange &range) {
    forEachRun(Queries, [&](int64_t q0, int64_t q1) {
      forEachRun(Keys, [&](int64_t j0, int64_t j1) {
        bool hides = countSeen(range, q0, q1, j0, j1) < (q1 - q0) * (j1 - j0);
        bool found = HostMask(range).hidesAny(q0, q1 - q0, j0, j1 - 1).value_or(false);
        // A tile across the end of the leading keys may be masked without need.
        if (hides || range.leading <= j0 || range.leading >= j1)
          EXPECT_EQ(found, hides);
      });
    });
  });
}

} // namespace
} // namespace nc
