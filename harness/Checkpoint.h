// One checkpoint's folder. docs/training.md lists its files.
#pragma once

#include "harness/DataState.h"
#include "runtime/Error.h"
#include "runtime/Safetensors.h"
#include "runtime/Session.h"

namespace nc {

/// What the loop needs to go on exactly as it would have.
struct LoopState {
  int64_t step = 0;
  double loss = 0;
  int64_t seed = 0;
  /// The threads that the model was compiled for.
  int64_t threads = 0;
  DataState data;
  /// The hyperparameters that the command line has set, as they were typed.
  std::map<std::string, std::string> overrides;
};

struct Checkpoint {
  LoopState state;
  std::string config;
  std::string_view source;
  std::string tokenizer;
  NamedViews parameters;
  NamedViews optimizer;
};

/// A later release wrote the checkpoint, which is not the same as damage.
class NewerCheckpoint : public Error {
public:
  using Error::Error;
};

/// The step in a name such as run/step-000300.
std::optional<int64_t> stepOf(const std::string &path);
/// Newest first.
std::vector<std::string> listCheckpoints(const std::string &folder);
/// `path` if it is a checkpoint, or else the newest one in it.
std::string findCheckpoint(const std::string &path);

/// The path of its model.mlir, or without one, of its config.json.
std::string modelOfCheckpoint(const std::string &checkpoint);
/// Without one, tokens are bytes.
std::optional<Tokenizer> tokenizerOfCheckpoint(const std::string &checkpoint);
/// Sets the entry's parameters, or its state. Throws if one is missing or of another shape.
void loadParameters(Session &session, const Entry &entry, const std::string &checkpoint);
void loadOptimizer(Session &session, const Entry &entry, const std::string &checkpoint);
/// Checks the files against their checksums too, and throws if the checkpoint is damaged.
LoopState readLoopState(const std::string &checkpoint);

/// Makes the folder, and syncs each file.
void writeCheckpoint(const std::string &folder, const Checkpoint &checkpoint);

} // namespace nc
