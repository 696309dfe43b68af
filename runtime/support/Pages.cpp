#include "runtime/support/Pages.h"

#include "runtime/format/KernelAbi.h"
#include "runtime/support/Error.h"

#include <cstdio>
#include <sys/mman.h>
#include <unistd.h>

namespace nc {
namespace {

constexpr uint64_t HugePage = 2 << 20;

uint64_t roundUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

uint64_t mappedBytes(uint64_t bytes) { return roundUp(bytes + 1, sysconf(_SC_PAGESIZE)); }

} // namespace

Pages::Pages(uint64_t bytes) : bytes(bytes) {
  // Only aligned ranges get huge pages, so map more and trim both ends.
  uint64_t length = mappedBytes(bytes);
  void *mapping = mmap(nullptr, length + HugePage, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    throw Error("out of memory: cannot allocate " + formatBytes(bytes));
  auto address = reinterpret_cast<uintptr_t>(mapping);
  uint64_t lead = roundUp(address, HugePage) - address;
  start = static_cast<char *>(mapping) + lead;
  if (lead > 0)
    munmap(mapping, lead);
  munmap(start + length, HugePage - lead);
  madvise(start, length, MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (start)
    munmap(start, mappedBytes(bytes));
}

uint64_t staggered(uint64_t bytes) {
  // An odd number of lines moves on through the first level's sets; the page through the second's.
  uint64_t gap = (bytes >= 4096 ? 5 * NC_BUFFER_ALIGNMENT : 0) + (bytes >= 65536 ? 4096 : 0);
  return roundUp(bytes, NC_BUFFER_ALIGNMENT) + gap;
}

std::string formatBytes(uint64_t bytes) {
  constexpr const char *Units[] = {"kB", "MB", "GB", "TB"};
  double value = static_cast<double>(bytes) / 1000;
  int unit = 0;
  for (; value >= 1000 && unit < 3; ++unit)
    value /= 1000;
  char text[32];
  std::snprintf(text, sizeof text, "%.1f %s", value, Units[unit]);
  return text;
}

} // namespace nc
