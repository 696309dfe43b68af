#include "runtime/format/CheckpointFiles.h"

#include "runtime/support/Files.h"
#include "runtime/support/Json.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fmt/core.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

constexpr int FormatVersion = 1;
constexpr uint64_t MaxStateBytes = 64 << 20;
constexpr size_t ChecksumPiece = 16 << 20;
constexpr std::string_view ModelText = "model.mlir", Optimizer = "optimizer.safetensors";
/// The files that nobody edits.
constexpr std::string_view FixedFiles[] = {"model.safetensors", Optimizer, "tokenizer.json",
                                           "config.json"};

bool isThere(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// In pieces, so that a large `file` never adds to the resident memory.
std::string checksumOfBytes(std::string_view bytes, const MappedFile *file = nullptr) {
  uint64_t sum = 0;
  for (size_t start = 0; start < bytes.size(); start += ChecksumPiece) {
    sum = checksum(bytes.substr(start, ChecksumPiece), sum);
    if (file)
      file->release();
  }
  return fmt::format("{:016x}", sum);
}

std::string checksumOfFile(const std::string &path) {
  MappedFile file(path);
  return checksumOfBytes(file.bytes(), &file);
}

std::string checksumOfJson(const Json &value) {
  return fmt::format("{:016x}", checksum(printJson(value)));
}

/// Null if the folder has no state.json, or one that another program wrote.
Json readState(const fs::path &checkpoint) {
  std::string path = checkpoint / "state.json";
  if (!isThere(path))
    return {};
  Json state = parseJson(readFile(path, MaxStateBytes), path);
  if (!state.contains("checksum") && !(state.contains("files") && state.contains("overrides")))
    return {};
  if (state["version"].is_number() && state["version"] > FormatVersion)
    throw NewerCheckpoint(path + " has version " + printJson(state["version"]) +
                          ", but this program reads " + std::to_string(FormatVersion));
  Json sum = state["checksum"];
  state.erase("checksum");
  if (sum != checksumOfJson(state) || !state["files"].is_object())
    throw Error(path + " does not match its checksum");
  return state;
}

/// Null if the checkpoint has none for this file.
Json savedChecksum(const Json &state, std::string_view name) {
  return state.is_null() ? Json() : state["files"].value(std::string(name), Json());
}

void verifyFile(const Json &state, const fs::path &path) {
  Json saved = savedChecksum(state, path.filename().native());
  if (!saved.is_null() && saved != checksumOfFile(path))
    throw Error(path.string() + " does not match its checksum");
}

/// Adds to a report of damage what the user can do.
template <typename Verify> void withAdvice(const fs::path &checkpoint, Verify verify) {
  try {
    verify();
  } catch (const NewerCheckpoint &) {
    throw;
  } catch (const Error &error) {
    throw Error(fmt::format("{}: the checkpoint is damaged\nnote: if the change is your own, "
                            "remove {}, which holds the checksums",
                            error.what(), (checkpoint / "state.json").string()));
  }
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

std::string openCheckpoint(const std::string &path, CheckpointUse use) {
  std::string checkpoint = path;
  while (checkpoint.size() > 1 && checkpoint.ends_with('/'))
    checkpoint.pop_back();
  if (!isThere(checkpoint + "/model.safetensors")) {
    std::vector<std::string> checkpoints = listCheckpoints(checkpoint);
    if (checkpoints.empty())
      throw Error(path + " is not a checkpoint, and holds none");
    checkpoint = checkpoints.front();
  }
  withAdvice(checkpoint, [&] { verifyCheckpoint(checkpoint, use); });
  return checkpoint;
}

void verifyCheckpoint(const std::string &checkpoint, CheckpointUse use) {
  Json state = readState(checkpoint);
  for (std::string_view name : FixedFiles) {
    fs::path path = fs::path(checkpoint) / name;
    bool isRead = name != Optimizer || use != CheckpointUse::Model;
    if (use == CheckpointUse::Resume || (isRead && isThere(path)))
      verifyFile(state, path);
  }
  if (fs::path text = fs::path(checkpoint) / ModelText;
      use == CheckpointUse::Resume && !savedChecksum(state, ModelText).is_null() && !isThere(text))
    throw Error(text.string() + " is missing");
}

void verifyCheckpointFile(const std::string &path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    return;
  // A link may stand in a checkpoint, or lead into one.
  std::vector<fs::path> names = {path};
  if (fs::is_symlink(path, ignored))
    names.push_back(fs::canonical(path, ignored));
  for (const fs::path &name : names)
    if (std::ranges::count(FixedFiles, name.filename().native()) > 0)
      withAdvice(name.parent_path(), [&] { verifyFile(readState(name.parent_path()), name); });
}

bool isModelEdited(const std::string &checkpoint) {
  std::string path = fs::path(checkpoint) / ModelText;
  return isThere(path) &&
         wasSavedOtherwise(checkpoint, std::string(ModelText), MappedFile(path).bytes());
}

bool wasSavedOtherwise(const std::string &checkpoint, const std::string &name,
                       std::string_view bytes) {
  Json saved = savedChecksum(readState(checkpoint), name);
  return !saved.is_null() && saved != checksumOfBytes(bytes);
}

std::string modelOfCheckpoint(const std::string &checkpoint) {
  std::string source = checkpoint + "/model.mlir";
  return isThere(source) ? source : checkpoint + "/config.json";
}

void sealCheckpoint(const std::string &checkpoint, const std::string &fields) {
  Json state = {{"version", FormatVersion}};
  state.update(parseJson(fields, "the loop's state"));
  auto record = [&](std::string_view name) {
    if (fs::path path = fs::path(checkpoint) / name; isThere(path))
      state["files"][std::string(name)] = checksumOfFile(path);
  };
  std::ranges::for_each(FixedFiles, record);
  record(ModelText);
  std::string sum = checksumOfJson(state);
  state["checksum"] = sum;
  writeFile(checkpoint + "/state.json", printJson(state, 1) + "\n", Sync::Yes);
}

std::optional<std::string> readCheckpointState(const std::string &checkpoint) {
  Json state = readState(checkpoint);
  return state.is_null() ? std::nullopt : std::optional(printJson(state));
}

} // namespace nc
