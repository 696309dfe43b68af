#include "harness/Checkpoint.h"

#include "runtime/Json.h"

#include <charconv>
#include <filesystem>
#include <fmt/core.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

constexpr int FormatVersion = 1;
/// The files that resuming reads. model.mlir is left out, since it may be edited.
constexpr const char *CheckedFiles[] = {"model.safetensors", "optimizer.safetensors",
                                        "tokenizer.json", "config.json"};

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
  Json file = {{"version", FormatVersion},  {"step", state.step},
               {"loss", state.loss},        {"seed", state.seed},
               {"threads", state.threads},  {"overrides", state.overrides},
               {"data", toJson(state.data)}};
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

/// Loads a file that must hold every argument of this role.
void loadAll(Session &session, const Entry &entry, Role role, const std::string &path) {
  std::vector<size_t> loaded = loadArguments(session, entry, path);
  for (size_t i = 0; i < entry.arguments.size(); ++i)
    if (entry.arguments[i].role == role && !std::ranges::binary_search(loaded, i))
      throw Error(path + " lacks '" + entry.arguments[i].name + "': it is of another model");
}

} // namespace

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

std::string findCheckpoint(const std::string &path) {
  std::error_code ignored;
  if (fs::exists(path + "/model.safetensors", ignored))
    return path;
  std::vector<std::string> checkpoints = listCheckpoints(path);
  if (checkpoints.empty())
    throw Error(path + " is not a checkpoint, and holds none");
  return checkpoints.front();
}

std::string modelOfCheckpoint(const std::string &checkpoint) {
  std::error_code ignored;
  std::string source = checkpoint + "/model.mlir";
  return fs::exists(source, ignored) ? source : checkpoint + "/config.json";
}

std::optional<Tokenizer> tokenizerOfCheckpoint(const std::string &checkpoint) {
  std::error_code ignored;
  std::string path = checkpoint + "/tokenizer.json";
  return fs::exists(path, ignored) ? std::optional(Tokenizer::load(path)) : std::nullopt;
}

void loadParameters(Session &session, const Entry &entry, const std::string &checkpoint) {
  loadAll(session, entry, Role::Parameter, checkpoint + "/model.safetensors");
}

void loadOptimizer(Session &session, const Entry &entry, const std::string &checkpoint) {
  loadAll(session, entry, Role::State, checkpoint + "/optimizer.safetensors");
}

LoopState readLoopState(const std::string &checkpoint) {
  std::string path = checkpoint + "/state.json";
  Json file = parseJson(readFile(path, 1 << 20), path);
  try {
    if (file.at("version").get<int64_t>() > FormatVersion)
      throw NewerCheckpoint(path + " has version " + printJson(file["version"]) +
                            ", but this program reads " + std::to_string(FormatVersion));
    Json sum = file.at("checksum");
    file.erase("checksum");
    if (sum != checksumOf(file))
      throw Error(path + " does not match its checksum");
    for (const char *name : CheckedFiles)
      if (file.at("files").at(name) != checksumOfFile(checkpoint + "/" + name))
        throw Error(checkpoint + "/" + name + " does not match its checksum");
    return {file.at("step"),
            file.at("loss"),
            file.at("seed"),
            file.at("threads"),
            parseDataState(file.at("data"), file.at("step")),
            file.at("overrides")};
  } catch (const Json::exception &) {
    throw Error(path + " lacks a field");
  }
}

void writeCheckpoint(const std::string &folder, const Checkpoint &checkpoint) {
  std::error_code problem;
  fs::create_directory(folder, problem);
  if (problem)
    throw Error("cannot make " + folder + ": " + problem.message());
  writeFile(folder + "/config.json", checkpoint.config, Sync::Yes);
  if (!checkpoint.source.empty())
    writeFile(folder + "/model.mlir", checkpoint.source, Sync::Yes);
  writeFile(folder + "/tokenizer.json", checkpoint.tokenizer, Sync::Yes);
  writeTensors(folder + "/model.safetensors", checkpoint.parameters);
  writeTensors(folder + "/optimizer.safetensors", checkpoint.optimizer);
  writeLoopState(folder, checkpoint.state);
}

} // namespace nc
