#include "runtime/Machine.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sched.h>
#include <string_view>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace nc {
namespace {

/// The number at the start of a file, or of the rest of the line that starts with `label`.
std::optional<uint64_t> readNumber(const std::string &path, std::string_view label = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(label))
      continue;
    size_t start = line.find_first_not_of(" \t", label.size());
    // "max" and "-1" mean that there is no limit.
    if (start == std::string::npos || line[start] < '0' || line[start] > '9')
      break;
    return std::strtoull(line.c_str() + start, nullptr, 10);
  }
  return std::nullopt;
}

template <typename T> void tighten(std::optional<T> &limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void readCpuLimit(const std::string &folder, bool unified, CgroupLimits &limits) {
  std::optional<uint64_t> quota = readNumber(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  if (!quota)
    return;
  std::optional<uint64_t> period = unified ? readNumber(folder + "/cpu.max", std::to_string(*quota))
                                           : readNumber(folder + "/cpu.cfs_period_us");
  if (period && *period > 0)
    tighten(limits.processors, static_cast<double>(*quota) / static_cast<double>(*period));
}

void readMemoryLimit(const std::string &folder, bool unified, CgroupLimits &limits) {
  auto limit = readNumber(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
  if (!limit)
    return;
  uint64_t used =
      readNumber(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes")).value_or(0);
  std::string prefix = unified ? "" : "total_";
  for (const char *cache : {"inactive_file ", "active_file "})
    used -= std::min(used, readNumber(folder + "/memory.stat", prefix + cache).value_or(0));
  tighten(limits.memory, *limit);
  tighten(limits.freeMemory, *limit - std::min(used, *limit));
}

#if defined(__x86_64__)
constexpr std::string_view HostArchitecture = "x86_64";

/// Only features that compiled arithmetic can use are listed; the others do not matter.
bool lacksFeature(std::string_view name) {
  enum Register : uint8_t { A, B, C, D };
  // The register files that the operating system must save.
  constexpr unsigned Ymm = 0x6;
  constexpr unsigned Zmm = 0xE6;
  constexpr unsigned Tiles = 0x60000;
  struct Feature {
    std::string_view name;
    unsigned leaf, subleaf;
    Register word;
    unsigned bit, state;
  };
  static constexpr Feature Features[] = {{"sse3", 1, 0, C, 0, 0},
                                         {"ssse3", 1, 0, C, 9, 0},
                                         {"fma", 1, 0, C, 12, Ymm},
                                         {"sse4.1", 1, 0, C, 19, 0},
                                         {"sse4.2", 1, 0, C, 20, 0},
                                         {"movbe", 1, 0, C, 22, 0},
                                         {"popcnt", 1, 0, C, 23, 0},
                                         {"avx", 1, 0, C, 28, Ymm},
                                         {"f16c", 1, 0, C, 29, Ymm},
                                         {"bmi", 7, 0, B, 3, 0},
                                         {"avx2", 7, 0, B, 5, Ymm},
                                         {"bmi2", 7, 0, B, 8, 0},
                                         {"avx512f", 7, 0, B, 16, Zmm},
                                         {"avx512dq", 7, 0, B, 17, Zmm},
                                         {"avx512ifma", 7, 0, B, 21, Zmm},
                                         {"avx512cd", 7, 0, B, 28, Zmm},
                                         {"avx512bw", 7, 0, B, 30, Zmm},
                                         {"avx512vl", 7, 0, B, 31, Zmm},
                                         {"avx512vbmi", 7, 0, C, 1, Zmm},
                                         {"avx512vbmi2", 7, 0, C, 6, Zmm},
                                         {"gfni", 7, 0, C, 8, 0},
                                         {"avx512vnni", 7, 0, C, 11, Zmm},
                                         {"avx512bitalg", 7, 0, C, 12, Zmm},
                                         {"avx512vpopcntdq", 7, 0, C, 14, Zmm},
                                         {"amx-bf16", 7, 0, D, 22, Tiles},
                                         {"avx512fp16", 7, 0, D, 23, Zmm},
                                         {"amx-tile", 7, 0, D, 24, Tiles},
                                         {"amx-int8", 7, 0, D, 25, Tiles},
                                         {"avxvnni", 7, 1, A, 4, Ymm},
                                         {"avx512bf16", 7, 1, A, 5, Zmm},
                                         {"avxifma", 7, 1, A, 23, Ymm},
                                         {"avxvnniint8", 7, 1, D, 4, Ymm},
                                         {"avxneconvert", 7, 1, D, 5, Ymm},
                                         {"avx10.1", 7, 1, D, 19, Zmm},
                                         {"egpr", 7, 1, D, 21, 0x80000},
                                         {"lzcnt", 0x80000001, 0, C, 5, 0},
                                         {"sse4a", 0x80000001, 0, C, 6, 0},
                                         {"xop", 0x80000001, 0, C, 11, Ymm},
                                         {"fma4", 0x80000001, 0, C, 16, Ymm},
                                         {"tbm", 0x80000001, 0, C, 21, 0}};
  static const unsigned SavedState = [] {
    unsigned words[4] = {};
    __get_cpuid(1, &words[A], &words[B], &words[C], &words[D]);
    if (!(words[C] & bit_OSXSAVE))
      return 0U;
    asm("xgetbv" : "=a"(words[A]), "=d"(words[D]) : "c"(0));
    return words[A];
  }();
  const auto *feature = std::ranges::find(Features, name, &Feature::name);
  if (feature == std::end(Features))
    return false;
  unsigned words[4] = {};
  __get_cpuid_count(feature->leaf, feature->subleaf, &words[A], &words[B], &words[C], &words[D]);
  return !(words[feature->word] >> feature->bit & 1) ||
         (SavedState & feature->state) != feature->state;
}
#elif defined(__aarch64__)
constexpr std::string_view HostArchitecture = "aarch64";

bool lacksFeature(std::string_view name) {
  struct Feature {
    std::string_view name;
    unsigned long word, bit;
  };
  static constexpr Feature Features[] = {{"neon", AT_HWCAP, 1},     {"fullfp16", AT_HWCAP, 10},
                                         {"dotprod", AT_HWCAP, 20}, {"sve", AT_HWCAP, 22},
                                         {"sve2", AT_HWCAP2, 1},    {"i8mm", AT_HWCAP2, 13},
                                         {"bf16", AT_HWCAP2, 14}};
  const auto *feature = std::ranges::find(Features, name, &Feature::name);
  return feature != std::end(Features) && !(getauxval(feature->word) >> feature->bit & 1);
}
#else
#error "ncc runs on x86-64 and AArch64"
#endif

} // namespace

CgroupLimits readCgroupLimits(const std::string &membership, const std::string &mount) {
  CgroupLimits limits;
  std::ifstream file(membership);
  // Each line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string line; std::getline(file, line);) {
    size_t first = line.find(':');
    size_t second = line.find(':', first + 1);
    if (second == std::string::npos)
      continue;
    std::string controllers = line.substr(first + 1, second - first - 1);
    auto controls = [&](const std::string &name) {
      return controllers.empty() ||
             ("," + controllers + ",").find("," + name + ",") != std::string::npos;
    };
    // In a container the path may not exist, and the mount's root is the process's own group.
    for (std::string path = line.substr(second + 1);; path.resize(path.rfind('/'))) {
      std::string folder = mount + "/" + controllers + path;
      if (controls("cpu"))
        readCpuLimit(folder, controllers.empty(), limits);
      if (controls("memory"))
        readMemoryLimit(folder, controllers.empty(), limits);
      if (!path.starts_with('/'))
        break;
    }
  }
  return limits;
}

int64_t defaultThreadCount() {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  if (std::optional<double> quota = readCgroupLimits().processors)
    count = std::min(count, static_cast<int64_t>(std::ceil(*quota)));
  return std::clamp<int64_t>(count, 1, MaxThreads);
}

uint64_t totalMemory() {
  uint64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, readCgroupLimits().memory.value_or(physical));
}

uint64_t availableMemory() {
  std::optional<uint64_t> kibibytes = readNumber("/proc/meminfo", "MemAvailable:");
  uint64_t available = kibibytes ? *kibibytes * 1024 : totalMemory();
  return std::min(available, readCgroupLimits().freeMemory.value_or(available));
}

uint64_t peakResidentMemory() {
  // getrusage would also count the process that this one was forked from.
  return readNumber("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

std::optional<std::string> whyNotRunnableOnCpu(const Artifact &artifact) {
  if (!artifact.triple.starts_with(HostArchitecture) ||
      artifact.triple.find("linux") == std::string::npos)
    return "it is compiled for " + artifact.triple + ", and this is " +
           std::string(HostArchitecture) + " Linux";
  for (std::string_view feature : artifact.features) {
    if (feature.starts_with('+'))
      feature.remove_prefix(1);
    if (lacksFeature(feature))
      return "it is compiled for " + artifact.arch + ", and this CPU lacks " + std::string(feature);
  }
  return std::nullopt;
}

} // namespace nc
