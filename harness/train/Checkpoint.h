// One checkpoint's folder. docs/training.md lists its files.
#pragma once

#include "harness/data/DataState.h"
#include "runtime/Session.h"
#include "runtime/format/CheckpointFiles.h"
#include "runtime/format/Safetensors.h"

namespace nc {

/// What the loop needs to go on exactly as it would have.
struct LoopState {
  int64_t step = 0;
  double loss = 0;
  /// The other scalars of that step, for its line of metrics.
  std::vector<std::pair<std::string, double>> scalars;
  int64_t seed = 0;
  /// The threads that the model was compiled for.
  int64_t threads = 0;
  /// The value of --length, or 0.
  int64_t length = 0;
  DataState data;
  /// The hyperparameters that the command line has set, as they were typed.
  std::map<std::string, std::string> overrides;
};

/// What an importer left in a checkpoint's `source/`, for its export: bytes by their path in it.
using SourceFiles = std::map<std::string, std::string>;
SourceFiles readSourceFiles(const std::string &checkpoint);

struct Checkpoint {
  LoopState state;
  std::string config;
  std::string_view source;
  std::string tokenizer;
  NamedViews parameters;
  NamedViews optimizer;
  SourceFiles sourceFiles;
};

/// `openCheckpoint` for a command: it protects the files from the command's outputs, and says so if
/// the model was edited after it was saved.
std::string openCheckpointAsInput(const std::string &path);
void noteEditedModel(const std::string &checkpoint);

/// Whether it was imported without its tokenizer, so that nothing says what its ids mean.
bool lacksTokenizer(const std::string &checkpoint);
/// If it was saved without one, `fallback` or else bytes. Throws if that would be a guess: the one
/// that it was saved with is gone, or it lacks one and there is no `fallback`.
Tokenizer tokenizerOfCheckpoint(const std::string &checkpoint,
                                const std::optional<Tokenizer> &fallback);
/// A Hugging Face file that comes with no chat template and no special ids gets the checkpoint's,
/// if the two have one vocabulary. `checkpoint` may be empty.
Tokenizer loadTokenizerFor(const std::string &checkpoint, const std::string &path);
/// True also if the checkpoint does not say which it was trained with.
bool isTokenizerOfCheckpoint(const std::string &checkpoint, const Tokenizer &tokenizer);
/// Nothing for a checkpoint that no run wrote. Throws if state.json is damaged.
std::optional<LoopState> readLoopState(const std::string &checkpoint);

/// Makes the folder, and syncs each file.
void writeCheckpoint(const std::string &folder, const Checkpoint &checkpoint);

} // namespace nc
