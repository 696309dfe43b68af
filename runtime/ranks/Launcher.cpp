#include "runtime/ranks/Launcher.h"

#include "runtime/Machine.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fmt/core.h>
#include <fstream>
#include <sched.h>
#include <unistd.h>

namespace nc {
namespace {

/// Open MPI's options for placing ranks, as the command lines of versions 4 and 5 spell them, less
/// the dashes, and as the names of its parameters end.
constexpr std::string_view PlacingOptions[] = {
    "bindto",      "bindtocore",  "bindtosocket", "mapby",        "cpuset",        "cpulist",
    "cpusperproc", "cpusperrank", "rankfile",     "rankfilepath", "bindingpolicy", "mappingpolicy"};

int numberIn(const char *variable, int least) {
  int number = least;
  if (const char *text = std::getenv(variable))
    std::from_chars(text, text + std::strlen(text), number);
  return std::max(number, least);
}

/// Takes `--name`, `name` or either with `=value`.
bool namesPlacing(std::string word) {
  word = word.substr(0, word.find('='));
  std::erase_if(word, [](char c) { return c == '-' || c == '_'; });
  return std::ranges::any_of(PlacingOptions,
                             [&](std::string_view option) { return word.ends_with(option); });
}

pid_t parentOf(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("PPid:"))
      return std::stoi(line.substr(5));
  return 0;
}

/// The variable by which `srun` counts the tasks that it has started.
const char *slurmCount() {
  // A batch script is one process, yet has the job's SLURM_NTASKS and a SLURM_PROCID of 0.
  bool isTask = numberIn("SLURM_PROCID", 0) > 0 || numberIn("SLURM_STEP_ID", -1) >= 0 ||
                numberIn("SLURM_STEPID", -1) >= 0;
  return isTask && !std::getenv("SLURM_STEP_NUM_TASKS") ? "SLURM_NTASKS" : "SLURM_STEP_NUM_TASKS";
}

} // namespace

Launcher Launcher::fromEnvironment() {
  int ranks = numberIn("OMPI_COMM_WORLD_SIZE", 1);
  if (ranks == 1)
    return {};
  return {numberIn("OMPI_COMM_WORLD_RANK", 0), ranks, numberIn("OMPI_COMM_WORLD_LOCAL_RANK", 0),
          numberIn("OMPI_COMM_WORLD_LOCAL_SIZE", 1)};
}

pid_t Launcher::findProcess() {
  if (!std::getenv("OMPI_COMM_WORLD_SIZE"))
    return 0;
  // A script may stand between. Version 4's programs are orterun and orted, and 5's prte and prted.
  for (pid_t process = getppid(); process > 0; process = parentOf(process)) {
    std::error_code unreadable;
    std::string program =
        std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), unreadable).filename();
    if (program.starts_with("orte") || program.starts_with("prte"))
      return process;
  }
  return 0;
}

bool Launcher::isBindingChosen() {
  for (char **variable = environ; *variable; ++variable)
    if (std::string_view text = *variable;
        (text.starts_with("OMPI_MCA_") || text.starts_with("PRTE_MCA_")) && namesPlacing(*variable))
      return true;
  std::ifstream words(fmt::format("/proc/{}/cmdline", findProcess()));
  for (std::string word; std::getline(words, word, '\0');)
    if (namesPlacing(word))
      return true;
  return false;
}

void Launcher::refuseOthers() const {
  // Slurm may have started the daemons of mpirun, whose ranks then inherit its variables.
  if (ranks > 1)
    return;
  for (auto [variable, launcher] : {std::pair("WORLD_SIZE", "torchrun"),
                                    {slurmCount(), "srun"},
                                    {"PMI_SIZE", "another MPI's launcher"}})
    if (int count = numberIn(variable, 1); count > 1)
      throw Error(
          fmt::format("{0} says that {1} has started {2} ranks, but only Open MPI's mpirun "
                      "joins them into one job; use mpirun -n {2}, or set {0}=1 to run this "
                      "process alone",
                      variable, launcher, count));
}

int64_t Launcher::claimProcessors(bool keepsBinding) const {
  int64_t bound = defaultThreadCount();
  // The launcher is not bound.
  pid_t launcher = findProcess();
  cpu_set_t own, host;
  if (!launcher || sched_getaffinity(0, sizeof own, &own) != 0 ||
      sched_getaffinity(launcher, sizeof host, &host) != 0 ||
      sched_setaffinity(0, sizeof host, &host) != 0)
    return std::max<int64_t>(bound / localRanks, 1);
  int64_t share = std::max<int64_t>(defaultThreadCount() / localRanks, 1);
  if (!keepsBinding && bound < share)
    return share;
  sched_setaffinity(0, sizeof own, &own);
  return std::min(bound, share);
}

} // namespace nc
