#include "harness/RunFolder.h"

#include "runtime/Json.h"

#include <charconv>
#include <fcntl.h>
#include <filesystem>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

constexpr int FormatVersion = 1;
/// A checkpoint has this name while it is written or removed.
constexpr const char *Unfinished = "/.ncc-unfinished";
/// The files that resuming reads. model.mlir is left out, since it may be edited.
constexpr const char *CheckedFiles[] = {"model.safetensors", "optimizer.safetensors",
                                        "tokenizer.json", "config.json"};

std::optional<int64_t> stepOf(const std::string &path) {
  std::string name = fs::path(path).filename();
  int64_t step = 0;
  const char *end = name.data() + name.size();
  if (!name.starts_with("step-") || name.size() < 11 ||
      std::from_chars(name.data() + 5, end, step).ptr != end)
    return std::nullopt;
  return step;
}

std::vector<std::string> listCheckpoints(const std::string &folder) {
  std::vector<std::string> paths;
  std::error_code problem;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, problem))
    if (stepOf(entry.path()) && entry.is_directory())
      paths.push_back(entry.path());
  if (problem)
    throw Error("cannot read " + folder + ": " + problem.message());
  std::ranges::sort(paths, std::greater<>(), stepOf);
  return paths;
}

void move(const std::string &from, const std::string &to) {
  std::error_code problem;
  fs::rename(from, to, problem);
  if (problem)
    throw Error("cannot rename " + from + " to " + to + ": " + problem.message());
}

/// In pieces, so that a large file never adds to the resident memory.
std::string checksumOfFile(const std::string &path) {
  constexpr size_t Piece = 16 << 20;
  MappedFile file(path);
  uint64_t sum = 0;
  for (size_t start = 0; start < file.bytes().size(); start += Piece) {
    sum = checksum(file.bytes().substr(start, Piece), sum);
    file.release();
  }
  return fmt::format("{:016x}", sum);
}

std::string checksumOf(const Json &value) {
  return fmt::format("{:016x}", checksum(printJson(value)));
}

void writeLoopState(const std::string &folder, const LoopState &state) {
  Json file = {{"version", FormatVersion},
               {"step", state.step},
               {"loss", state.loss},
               {"seed", state.seed},
               {"threads", state.threads},
               {"overrides", state.overrides},
               {"data",
                {{"checksum", state.dataChecksum},
                 {"tokens", state.dataTokens},
                 {"packed", state.packed},
                 {"cursor", state.position.cursor},
                 {"waiting", state.position.waiting}}}};
  for (const char *name : CheckedFiles)
    file["files"][name] = checksumOfFile(folder + "/" + name);
  std::string sum = checksumOf(file);
  file["checksum"] = sum;
  writeFile(folder + "/state.json", printJson(file, 1) + "\n", Sync::Yes);
}

void writeTensors(const std::string &path, const NamedViews &tensors) {
  OutputFile file(path);
  writeSafetensors(file, tensors);
  file.commit(Sync::Yes);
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

std::string findCheckpoint(const std::string &path) {
  std::error_code ignored;
  if (fs::exists(path + "/model.safetensors", ignored))
    return path;
  std::vector<std::string> checkpoints = listCheckpoints(path);
  if (checkpoints.empty())
    throw Error(path + " is not a checkpoint, and holds none");
  return checkpoints.front();
}

LoopState readLoopState(const std::string &checkpoint) {
  std::string path = checkpoint + "/state.json";
  Json file = parseJson(readFile(path, 1 << 20), path);
  try {
    if (file.at("version") != FormatVersion)
      throw Error(path + " is not of version " + std::to_string(FormatVersion));
    Json sum = file.at("checksum");
    file.erase("checksum");
    if (sum != checksumOf(file))
      throw Error(path + " does not match its checksum");
    for (const char *name : CheckedFiles)
      if (file.at("files").at(name) != checksumOfFile(checkpoint + "/" + name))
        throw Error(checkpoint + "/" + name + " does not match its checksum");
    const Json &data = file.at("data");
    return {file.at("step"),     file.at("loss"),
            file.at("seed"),     file.at("threads"),
            data.at("checksum"), data.at("tokens"),
            data.at("packed"),   {file.at("step"), data.at("cursor"), data.at("waiting")},
            file.at("overrides")};
  } catch (const Json::exception &) {
    throw Error(path + " lacks a field");
  }
}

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
}

void RunFolder::clear() {
  for (const std::string &checkpoint : checkpoints()) {
    removeLeftovers();
    move(checkpoint, root + Unfinished);
  }
  removeLeftovers();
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

std::string RunFolder::save(const Checkpoint &checkpoint, int64_t keep) {
  std::string unfinished = root + Unfinished;
  std::string finished = fmt::format("{}/step-{:06}", root, checkpoint.state.step);
  try {
    // The metrics up to this step must last as long as the checkpoint does.
    appendToFile(root + "/metrics.jsonl", "", Sync::Yes);
    removeLeftovers();
    fs::create_directory(unfinished);
    writeFile(unfinished + "/config.json", checkpoint.config, Sync::Yes);
    writeFile(unfinished + "/model.mlir", checkpoint.source, Sync::Yes);
    writeFile(unfinished + "/tokenizer.json", checkpoint.tokenizer, Sync::Yes);
    writeTensors(unfinished + "/model.safetensors", checkpoint.parameters);
    writeTensors(unfinished + "/optimizer.safetensors", checkpoint.optimizer);
    writeLoopState(unfinished, checkpoint.state);
    move(unfinished, finished);
  } catch (const std::exception &error) {
    removeLeftovers();
    throw Error(finished + " was not saved, and earlier checkpoints are kept: " + error.what());
  }
  syncFolder(root);
  for (std::vector<std::string> all = checkpoints(); std::ssize(all) > keep; all.pop_back()) {
    move(all.back(), unfinished);
    removeLeftovers();
  }
  return finished;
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
