#include "harness/train/RunFolder.h"

#include "runtime/support/Error.h"
#include "runtime/support/Inputs.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

/// A checkpoint has this name while it is written or removed.
constexpr const char *Unfinished = "/.ncc-unfinished";
constexpr const char *LockFile = "/.ncc-lock";
constexpr const char *OptionsFile = "/.ncc-options.json";
constexpr const char *Logs[] = {"/metrics.jsonl", "/report.html"};

/// NFS locks only a regular file that is open for writing, as flock(2) says.
int takeLock(const std::string &root) {
  std::string path = root + LockFile;
  while (true) {
    int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
      throw Error("cannot write " + path + ": " + std::strerror(errno));
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) {
        close(descriptor);
        throw Error("another run is writing to " + root);
      }
      fmt::print(stderr, "warning: cannot lock {}, so a second run there would go unnoticed: {}\n",
                 root, std::strerror(errno));
      return descriptor;
    }
    // A run removes the file as it ends, and a lock on a removed file keeps nobody out.
    struct stat held{}, named{};
    if (fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 &&
        held.st_ino == named.st_ino)
      return descriptor;
    close(descriptor);
  }
}

void move(const std::string &from, const std::string &to) {
  std::error_code problem;
  fs::rename(from, to, problem);
  if (problem)
    throw Error("cannot rename " + from + " to " + to + ": " + problem.message());
}

} // namespace

RunFolder::RunFolder(std::string path) : root(std::move(path)) {
  while (root.size() > 1 && root.ends_with('/'))
    root.pop_back();
  std::error_code problem;
  isNew = fs::create_directories(root, problem);
  if (!problem && access(root.c_str(), R_OK | W_OK | X_OK) != 0)
    problem.assign(errno, std::generic_category());
  if (problem)
    throw Error("cannot use " + root + " as the run's folder: " + problem.message());
  lock = takeLock(root);
}

RunFolder::~RunFolder() {
  unlink((root + LockFile).c_str());
  close(lock);
  if (isNew)
    rmdir(root.c_str());
}

bool RunFolder::holdsRun() const {
  return std::ranges::any_of(Logs, [&](const char *name) { return fs::exists(root + name); }) ||
         !checkpoints().empty();
}

void RunFolder::checkInputs(bool willClear) const {
  for (const char *name : Logs)
    refuseToOverwriteInput(root + name);
  if (!willClear)
    return;
  for (const std::string &checkpoint : checkpoints())
    if (std::string input = findInputWithin(checkpoint); !input.empty())
      throw Error("--overwrite would remove " + input + "; choose another --out");
}

std::optional<std::string> RunFolder::readOptions() const {
  return fs::exists(root + OptionsFile) ? std::optional(readFile(root + OptionsFile, 1 << 24))
                                        : std::nullopt;
}

void RunFolder::writeOptions(const std::string &text) {
  writeFile(root + OptionsFile, text, Sync::Yes);
}

std::vector<std::string> RunFolder::checkpoints() const { return listCheckpoints(root); }

void RunFolder::removeLeftovers() {
  std::error_code ignored;
  fs::remove_all(root + Unfinished, ignored);
  for (const fs::directory_entry &entry : fs::directory_iterator(root, ignored))
    if (entry.path().filename().string().starts_with(".ncc-") && entry.path().extension() == ".tmp")
      fs::remove(entry.path(), ignored);
}

void RunFolder::clear() {
  keepNewest(0);
  for (const char *name : Logs)
    fs::remove(root + name);
}

void RunFolder::rewind(int64_t step) {
  removeLeftovers();
  for (const std::string &checkpoint : checkpoints()) {
    if (stepOf(checkpoint) <= step)
      break;
    std::string aside = checkpoint + ".damaged";
    while (fs::exists(aside))
      aside += "~";
    move(checkpoint, aside);
  }
  if (!fs::exists(root + "/metrics.jsonl"))
    return;
  lines = readMetrics(root + "/metrics.jsonl");
  std::erase_if(lines, [&](const StepMetrics &line) { return line.step > step; });
  rewriteMetrics();
}

std::string RunFolder::save(const Checkpoint &checkpoint) {
  std::string unfinished = root + Unfinished;
  std::string finished = fmt::format("{}/step-{:06}", root, checkpoint.state.step);
  try {
    // The metrics up to this step must last as long as the checkpoint does.
    appendToFile(root + "/metrics.jsonl", "", Sync::Yes);
    removeLeftovers();
    writeCheckpoint(unfinished, checkpoint);
    move(unfinished, finished);
  } catch (const std::exception &error) {
    removeLeftovers();
    throw Error(finished + " was not saved, and earlier checkpoints are kept: " + error.what());
  }
  syncFolder(root);
  return finished;
}

void RunFolder::keepNewest(int64_t count) {
  for (std::vector<std::string> all = checkpoints(); std::ssize(all) > count; all.pop_back()) {
    if (!findInputWithin(all.back()).empty())
      continue;
    removeLeftovers();
    move(all.back(), root + Unfinished);
  }
  removeLeftovers();
}

void RunFolder::log(const StepMetrics &line) {
  if (!lines.empty() && lines.back().step == line.step) {
    lines.back() = line;
    return rewriteMetrics();
  }
  lines.push_back(line);
  appendToFile(root + "/metrics.jsonl", lineOf(line));
}

void RunFolder::rewriteMetrics() {
  std::string text;
  for (const StepMetrics &line : lines)
    text += lineOf(line);
  writeFile(root + "/metrics.jsonl", text, Sync::Yes);
}

} // namespace nc
