#include "runtime/ranks/Launcher.h"

#include "runtime/Machine.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <sched.h>
#include <unistd.h>

namespace nc {

static int numberIn(const char *variable, int least) {
  int number = least;
  if (const char *text = std::getenv(variable))
    std::from_chars(text, text + std::strlen(text), number);
  return std::max(number, least);
}

Launcher Launcher::fromEnvironment() {
  int ranks = numberIn("OMPI_COMM_WORLD_SIZE", 1);
  if (ranks == 1)
    return {.foreign = numberIn("PMI_SIZE", 1) > 1};
  return {numberIn("OMPI_COMM_WORLD_RANK", 0), ranks, numberIn("OMPI_COMM_WORLD_LOCAL_RANK", 0),
          numberIn("OMPI_COMM_WORLD_LOCAL_SIZE", 1)};
}

int64_t Launcher::claimProcessors() const {
  int64_t bound = defaultThreadCount();
  // The parent is mpirun or its daemon, which is not bound.
  cpu_set_t own, host;
  if (sched_getaffinity(0, sizeof own, &own) != 0 ||
      sched_getaffinity(getppid(), sizeof host, &host) != 0 ||
      sched_setaffinity(0, sizeof host, &host) != 0)
    return std::max<int64_t>(bound / localRanks, 1);
  int64_t share = std::max<int64_t>(defaultThreadCount() / localRanks, 1);
  bool asked = false;
  for (const char *variable : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_orte_rankfile",
                               "OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_hwloc_base_cpu_set"})
    asked |= std::getenv(variable) != nullptr;
  if (!asked && bound < share)
    return share;
  sched_setaffinity(0, sizeof own, &own);
  return std::min(bound, share);
}

} // namespace nc
