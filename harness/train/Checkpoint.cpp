#include "harness/train/Checkpoint.h"

#include "harness/data/hf/Pipeline.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <filesystem>
#include <fmt/core.h>

namespace nc {
namespace {

namespace fs = std::filesystem;

void writeLoopState(const std::string &folder, const LoopState &state) {
  Json fields = {{"step", state.step},           {"loss", state.loss},
                 {"seed", state.seed},           {"threads", state.threads},
                 {"overrides", state.overrides}, {"data", toJson(state.data)}};
  if (state.length > 0)
    fields["length"] = state.length;
  for (const auto &[name, value] : state.scalars)
    fields["metrics"][name] = value;
  sealCheckpoint(folder, printJson(fields));
}

void makeFolder(const std::string &folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem)
    throw Error("cannot make " + folder + ": " + problem.message());
}

void writeTensors(const std::string &path, const NamedViews &tensors) {
  OutputFile file(path);
  writeSafetensors(file, tensors);
  file.commit(Sync::Yes);
}

} // namespace

std::string openCheckpointAsInput(const std::string &path) {
  std::string checkpoint = openCheckpoint(path);
  protectInput(checkpoint);
  std::error_code ignored;
  for (const fs::directory_entry &file : fs::directory_iterator(checkpoint, ignored))
    if (file.is_regular_file(ignored))
      protectInput(file.path());
  noteEditedModel(checkpoint);
  return checkpoint;
}

void noteEditedModel(const std::string &checkpoint) {
  if (isModelEdited(checkpoint))
    fmt::print(stderr, "note: {}/model.mlir has been edited since it was saved\n", checkpoint);
}

bool lacksTokenizer(const std::string &checkpoint) {
  auto has = [&](const char *name) {
    std::error_code ignored;
    return fs::exists(checkpoint + name, ignored);
  };
  if (has("/tokenizer.json"))
    return false;
  // These are what nanochat and Hugging Face call a model's description.
  if (!has("/source/config.json"))
    return has("/source/meta.json");
  // A model of 256 tokens is one of bytes.
  std::string path = checkpoint + "/source/config.json";
  Json config = parseJson(readFile(path), path);
  return !config.contains("vocab_size") || config["vocab_size"] != Tokenizer().size();
}

Tokenizer tokenizerOfCheckpoint(const std::string &checkpoint,
                                const std::optional<Tokenizer> &fallback) {
  std::error_code ignored;
  std::string path = checkpoint + "/tokenizer.json";
  if (fs::exists(path, ignored))
    return Tokenizer::load(path);
  if (wasSavedOtherwise(checkpoint, "tokenizer.json", Tokenizer().serialize()))
    throw Error(path + " is missing, and the model was not trained on bytes; name its tokenizer "
                       "with --tokenizer");
  if (!fallback && lacksTokenizer(checkpoint))
    throw Error(checkpoint +
                " was imported without its tokenizer, so it cannot read or write "
                "text; name one with --tokenizer, or give token files or --prompt-ids");
  return fallback.value_or(Tokenizer());
}

Tokenizer loadTokenizerFor(const std::string &checkpoint, const std::string &path) {
  Tokenizer given = Tokenizer::load(path);
  const hf::Pipeline *bare = given.huggingFace();
  std::error_code ignored;
  if (!bare || bare->hasSettings || checkpoint.empty() ||
      !fs::exists(checkpoint + "/tokenizer.json", ignored))
    return given;
  Tokenizer own = Tokenizer::load(checkpoint);
  return own == given ? Tokenizer(bare->withSettingsOf(*own.huggingFace())) : given;
}

bool isTokenizerOfCheckpoint(const std::string &checkpoint, const Tokenizer &tokenizer) {
  std::error_code ignored;
  std::string path = checkpoint + "/tokenizer.json";
  return fs::exists(path, ignored)
             ? Tokenizer::load(path) == tokenizer
             : !wasSavedOtherwise(checkpoint, "tokenizer.json", tokenizer.serialize());
}

std::optional<LoopState> readLoopState(const std::string &checkpoint) {
  std::optional<std::string> text = readCheckpointState(checkpoint);
  if (!text)
    return std::nullopt;
  std::string path = checkpoint + "/state.json";
  Json file = parseJson(*text, path);
  try {
    std::vector<std::pair<std::string, double>> scalars;
    for (const auto &[name, value] : file["metrics"].items())
      scalars.emplace_back(name, value.is_null() ? NAN : value.get<double>());
    return LoopState{.step = file.at("step"),
                     .loss = file.at("loss"),
                     .scalars = scalars,
                     .seed = file.at("seed"),
                     .threads = file.at("threads"),
                     .length = file.value("length", int64_t{0}),
                     .data = parseDataState(file.at("data"), file.at("step")),
                     .overrides = file.at("overrides")};
  } catch (const Json::exception &) {
    throw Error(path + " lacks a field");
  }
}

SourceFiles readSourceFiles(const std::string &checkpoint) {
  constexpr uint64_t MaxBytes = uint64_t{1} << 30;
  SourceFiles files;
  fs::path root = fs::path(checkpoint) / "source";
  if (std::error_code ignored; !fs::is_directory(root, ignored))
    return files;
  uint64_t bytes = 0;
  for (const fs::directory_entry &file : fs::recursive_directory_iterator(root)) {
    // A link could lead to any file of the user's, which would then be published with the model.
    if (file.is_symlink())
      throw Error(file.path().string() + " is a link; put the file itself in its place");
    if (!file.is_regular_file())
      continue;
    if ((bytes += file.file_size()) > MaxBytes)
      throw Error(root.string() + " holds more than 1 GiB, too much to copy into each checkpoint");
    files[file.path().lexically_relative(root)] = readFile(file.path());
  }
  return files;
}

void writeCheckpoint(const std::string &folder, const Checkpoint &checkpoint) {
  makeFolder(folder);
  for (const auto &[name, bytes] : checkpoint.sourceFiles) {
    fs::path path = fs::path(folder) / "source" / name;
    makeFolder(path.parent_path());
    writeFile(path, bytes, Sync::Yes);
  }
  writeFile(folder + "/config.json", checkpoint.config, Sync::Yes);
  if (!checkpoint.source.empty())
    writeFile(folder + "/model.mlir", checkpoint.source, Sync::Yes);
  writeFile(folder + "/tokenizer.json", checkpoint.tokenizer, Sync::Yes);
  writeTensors(folder + "/model.safetensors", checkpoint.parameters);
  writeTensors(folder + "/optimizer.safetensors", checkpoint.optimizer);
  writeLoopState(folder, checkpoint.state);
}

} // namespace nc
