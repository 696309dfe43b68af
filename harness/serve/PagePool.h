// Hands out the pages of the cache, and finds those that already hold a prefix.
#pragma once

#include "harness/serve/Decoder.h"

#include <array>
#include <list>

namespace nc {

/// The pages of one sequence.
struct PageList {
  std::vector<int32_t> pages;
  /// So many of them are full and known to the pool. `prefix` stands for all their tokens.
  size_t published = 0;
  uint64_t prefix = 0;
  /// It finds only the pages that lists of the same scope have published.
  std::string scope;
};

/// A full page never changes, so sequences that begin alike share it. It outlives them until its
/// memory is needed; the page that was used longest ago goes first.
class PagePool {
public:
  explicit PagePool(int64_t count);

  /// Adds an empty page. There must be one that no sequence holds.
  void grow(PageList &list);
  /// Adds the page that holds the next of these tokens after all before them, if there is one.
  bool reuse(PageList &list, std::span<const uint32_t> tokens);
  /// Offers the full pages to other sequences. `tokens` are those that the list holds.
  void publish(PageList &list, std::span<const uint32_t> tokens);
  void release(PageList &list);

private:
  /// Tokens are compared in full, so no two prefixes can be mistaken for each other. Only a first
  /// page needs the scope.
  using Key = std::tuple<uint64_t, std::string, std::array<uint32_t, PageTokens>>;
  struct Prefix {
    int32_t page;
    /// Never used twice, unlike the page.
    uint64_t number;
  };
  struct Page {
    int64_t users = 0;
    std::optional<std::map<Key, Prefix>::iterator> prefix;
    std::list<int32_t>::iterator place;
  };

  static Key nextKey(const PageList &list, std::span<const uint32_t> tokens);
  void hold(PageList &list, int32_t number);

  std::vector<Page> pages;
  std::map<Key, Prefix> prefixes;
  /// The pages without users, in the order in which they will be taken.
  std::list<int32_t> idle;
  uint64_t lastNumber = 0;
};

} // namespace nc
