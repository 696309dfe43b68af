// Memory taken straight from the operating system.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace nc {

/// Zeroed memory, on huge pages where the system grants them. A page is resident only once touched.
class Pages {
public:
  Pages() = default;
  explicit Pages(uint64_t bytes);
  ~Pages();
  Pages(Pages &&other) noexcept { *this = std::move(other); }
  Pages &operator=(Pages &&other) noexcept {
    std::swap(start, other.start);
    std::swap(bytes, other.bytes);
    return *this;
  }

  char *data() const { return start; }
  uint64_t size() const { return bytes; }

private:
  char *start = nullptr;
  uint64_t bytes = 0;
};

/// The distance from a buffer to the next in a row of them. It keeps them aligned, and keeps
/// buffers of a round size, which a kernel walks in step, out of each other's cache sets.
uint64_t staggered(uint64_t bytes);

/// Such as "1.5 GB".
std::string formatBytes(uint64_t bytes);

} // namespace nc
