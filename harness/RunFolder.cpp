#include "harness/RunFolder.h"

#include "runtime/Json.h"

#include <fcntl.h>
#include <filesystem>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

/// A checkpoint has this name while it is written or removed.
constexpr const char *Unfinished = "/.ncc-unfinished";

void move(const std::string &from, const std::string &to) {
  std::error_code problem;
  fs::rename(from, to, problem);
  if (problem)
    throw Error("cannot rename " + from + " to " + to + ": " + problem.message());
}

std::string lineOf(const StepMetrics &metrics) {
  std::string line = fmt::format(R"({{"step": {}, "loss": {})", metrics.step, metrics.loss);
  if (metrics.validation)
    line += fmt::format(R"(, "val_loss": {}, "val_bpb": {})", metrics.validation->loss,
                        metrics.validation->bitsPerByte);
  return line + "}\n";
}

/// Nothing for a line that a crash has cut off.
std::optional<StepMetrics> parseLine(std::string_view text) {
  try {
    Json line = parseJson(text, "");
    StepMetrics metrics{line.at("step"), line.at("loss")};
    if (line.contains("val_loss"))
      metrics.validation = Evaluation{line.at("val_loss"), line.at("val_bpb")};
    return metrics;
  } catch (const std::exception &) {
    return std::nullopt;
  }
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
  lock = open(root.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Any other failure means that the file system has no locks.
  if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock);
    throw Error("another run is writing to " + root);
  }
}

RunFolder::~RunFolder() {
  if (isNew)
    rmdir(root.c_str());
  close(lock);
}

bool RunFolder::holdsRun() const {
  return fs::exists(root + "/metrics.jsonl") || fs::exists(root + "/report.html") ||
         !checkpoints().empty();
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
  fs::remove(root + "/metrics.jsonl");
  fs::remove(root + "/report.html");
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
  std::string text = readFile(root + "/metrics.jsonl");
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    std::optional<StepMetrics> line = parseLine(std::string_view(text).substr(start, end - start));
    if (line && line->step <= step)
      lines.push_back(*line);
  }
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
