#include "harness/serve/PagePool.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace nc {

PagePool::PagePool(int64_t count) : pages(count) {
  for (int32_t number = 0; number < count; ++number)
    pages[number].place = idle.insert(idle.end(), number);
}

PagePool::Key PagePool::nextKey(const PageList &list, std::span<const uint32_t> tokens) {
  Key key{list.prefix, list.published == 0 ? list.scope : "", {}};
  std::ranges::copy(tokens.subspan(list.published * PageTokens, PageTokens),
                    std::get<2>(key).begin());
  return key;
}

void PagePool::hold(PageList &list, int32_t number) {
  if (pages[number].users++ == 0)
    idle.erase(pages[number].place);
  list.pages.push_back(number);
}

void PagePool::grow(PageList &list) {
  if (idle.empty())
    throw Error("the cache has no free page");
  if (auto prefix = std::exchange(pages[idle.front()].prefix, std::nullopt))
    prefixes.erase(*prefix);
  hold(list, idle.front());
}

bool PagePool::reuse(PageList &list, std::span<const uint32_t> tokens) {
  if (list.published != list.pages.size() || tokens.size() < (list.published + 1) * PageTokens)
    return false;
  auto found = prefixes.find(nextKey(list, tokens));
  if (found == prefixes.end())
    return false;
  hold(list, found->second.page);
  list.prefix = found->second.number;
  ++list.published;
  return true;
}

void PagePool::publish(PageList &list, std::span<const uint32_t> tokens) {
  for (; list.published < tokens.size() / PageTokens; ++list.published) {
    int32_t page = list.pages[list.published];
    auto [prefix, isNew] = prefixes.try_emplace(nextKey(list, tokens), Prefix{page, ++lastNumber});
    if (isNew)
      pages[page].prefix = prefix;
    list.prefix = prefix->second.number;
  }
}

void PagePool::release(PageList &list) {
  // The end of a sequence is of no use without its start, so the end is taken first.
  for (size_t i = list.pages.size(); i-- > 0;)
    if (Page &page = pages[list.pages[i]]; --page.users == 0)
      page.place = idle.insert(page.prefix ? idle.end() : idle.begin(), list.pages[i]);
  list.pages.clear();
  list.published = list.prefix = 0;
}

} // namespace nc
