// The commands that need no compiler, shared by `ncc` and `ncc-run`.
#pragma once

#include "runtime/Restore.h"

#include <algorithm>
#include <functional>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
} // namespace CLI

namespace nc {

/// One `--set KEY=VALUE`.
struct Setting {
  std::string key;
  std::string value;
};

struct ModelRequest {
  /// MODEL, as the user gave it.
  std::string model;
  /// In order; a later one wins. A loader applies or refuses each, except that it may ignore a key
  /// that names a hyperparameter argument of any entry: the commands set those at run time.
  std::vector<Setting> settings;
  /// `--threads`, or the default. At least 1.
  int64_t threads = 1;
  /// The entries to compile. It is an error if one is missing.
  std::vector<std::string> entries;
  /// Also to compile, where the model has them.
  std::vector<std::string> optionalEntries;
  /// Set for a compile on the side, which prints and dumps nothing.
  bool quiet = false;
  /// Which rank's part of the model is wanted.
  int64_t rank = 0;
  int64_t ranks = 1;
  /// The tokens in a row, or 0 for the model's whole context.
  int64_t length = 0;
  /// Set where `model` is not MODEL but a checkpoint's file, which other hosts may not have.
  bool isChosenByRankZero = false;
  /// On another rank, what that file holds.
  std::optional<std::string> text;

  bool sets(std::string_view key) const {
    return std::ranges::find(settings, key, &Setting::key) != settings.end();
  }
};

/// What is known of a model without compiling it.
struct ModelOutline {
  /// A preset or a config; a .mlir; a .ncx.
  enum class Kind : uint8_t { Traced, Module, Compiled };
  Kind kind = Kind::Compiled;
  /// Where the loader compiles, with the settings applied and in the printer's spelling.
  ModelText text;
  /// Those of `train_step`, with their defaults.
  std::map<std::string, std::optional<double>> hyperparameters;
  /// The rows that its config asks to be trained on, or 0 for the whole context.
  int64_t length = 0;
};

std::map<std::string, std::optional<double>> hyperparametersOf(const Entry &entry);

struct LoadedModel {
  /// `source` holds the whole module, with the entries that were not compiled: checkpoints keep it.
  Artifact artifact;
  double compileSeconds = 0;
  /// Empty for CPU code. `--target reference` gives the interpreter here, and its artifact needs
  /// only the config, the source and the entries' signatures.
  std::function<std::unique_ptr<Executor>(const Artifact &)> createExecutor;
  /// Set on rank 0 of a job. `artifact` then describes whole tensors, and this runs all ranks.
  std::function<std::unique_ptr<Executor>(const CpuOptions &)> createJobExecutor;
  /// The FLOPs of the other ranks, for each entry.
  std::vector<double> otherFlops;
};

/// What a program brings to the commands.
struct ModelLoader {
  /// Adds the program's own options, such as `--target`, to a command. May be empty.
  std::function<void(CLI::App &command)> addOptions;
  /// Throws nc::Error. `train` calls it again for `forward` with `batch_size=1`, to sample.
  std::function<LoadedModel(const ModelRequest &)> load;
  std::function<ModelOutline(const ModelRequest &)> outline;
  /// Whether it takes any model, or only a .ncx.
  bool compiles = false;
  /// A preset's name means the preset, even beside a folder of that name.
  std::function<bool(const std::string &)> isPreset = [](const std::string &) { return false; };
};

/// Thrown to end the program with this status and no message.
struct ExitStatus {
  int status;
};

/// Adds the subcommands `run`, `bench`, `train` and `tokenizer`. Each runs as a CLI11 callback.
void addRunCommands(CLI::App &app, const ModelLoader &loader);

/// Adds MODEL, `--set` and `--threads`, which fill `request`. The commands above have them already.
void addModelOptions(CLI::App &command, ModelRequest &request);

/// Reads a .ncx, and refuses a setting that is no hyperparameter, with the command that would apply
/// it. It does not check the entries or the machine; see `findEntry` and `whyNotRunnable`.
Artifact readCompiledModel(const ModelRequest &request);

/// Parses the command line, which runs the callbacks, and returns the exit status. It prints help,
/// and any exception as "NAME: error: MESSAGE" unless the message is empty.
int runCommandLine(CLI::App &app, int argc, const char *const *argv);

} // namespace nc
