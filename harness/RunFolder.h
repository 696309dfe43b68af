// The files of a training run: checkpoints that are whole or absent, and the log of metrics.
#pragma once

#include "harness/LanguageModel.h"
#include "runtime/Safetensors.h"

namespace nc {

/// What the loop needs to go on exactly as it would have.
struct LoopState {
  int64_t step = 0;
  double loss = 0;
  int64_t seed = 0;
  /// The threads that the model was compiled for.
  int64_t threads = 0;
  uint64_t dataChecksum = 0;
  /// The tokens that are trained on, which leaves out a held-out tail.
  uint64_t dataTokens = 0;
  bool packed = false;
  DataPosition position;
  /// The hyperparameters that the command line has set.
  std::map<std::string, double> overrides;
};

struct Checkpoint {
  LoopState state;
  std::string config;
  std::string_view source;
  std::string tokenizer;
  NamedViews parameters;
  NamedViews optimizer;
};

/// One line of metrics.jsonl.
struct StepMetrics {
  int64_t step = 0;
  double loss = 0;
  std::optional<Evaluation> validation;
};

/// `path` if it is a checkpoint, or else the newest one in it.
std::string findCheckpoint(const std::string &path);
/// Throws if the checkpoint is damaged.
LoopState readLoopState(const std::string &checkpoint);

class RunFolder {
public:
  /// Makes the folder and locks it against other runs. If it is new and stays empty, it goes again.
  explicit RunFolder(std::string path);
  ~RunFolder();
  RunFolder(const RunFolder &) = delete;
  RunFolder &operator=(const RunFolder &) = delete;

  const std::string &path() const { return root; }
  bool holdsRun() const;
  /// The checkpoints, newest first.
  std::vector<std::string> checkpoints() const;

  /// Removes the files of a run, and no others.
  void clear();
  /// Goes back to `step`: later checkpoints are renamed to NAME.damaged, and later metrics dropped.
  void rewind(int64_t step);

  /// Returns the new checkpoint. Only once it is on disk do all but the newest `keep` go.
  std::string save(const Checkpoint &checkpoint, int64_t keep);

  /// Replaces the last line if that is of the same step.
  void log(const StepMetrics &line);
  const std::vector<StepMetrics> &metrics() const { return lines; }

private:
  void removeLeftovers();
  void rewriteMetrics();

  std::string root;
  bool isNew = false;
  int lock = -1;
  std::vector<StepMetrics> lines;
};

} // namespace nc
