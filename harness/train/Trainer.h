// The training loop: steps, evaluations, samples, checkpoints and the report.
#pragma once

#include "harness/train/RunFolder.h"

namespace nc {

constexpr int64_t DefaultKeep = 3;

/// Counts of steps. A 0 leaves the choice to the loop.
struct Schedule {
  int64_t totalSteps = 0;
  int64_t stopAt = 0;
  int64_t saveEvery = 0;
  int64_t keep = 0;
  int64_t evalEvery = 0;
  int64_t evalBatches = 0;
  int64_t sampleEvery = 0;

  int64_t lastStep() const { return stopAt > 0 && stopAt < totalSteps ? stopAt : totalSteps; }
};

/// All that the loop works with. The session holds the parameters and state of `state.step`.
struct TrainingRun {
  std::string title;
  const Artifact &artifact;
  /// The artifact's config, with the run's hyperparameters.
  std::string config;
  /// The text of the module, for checkpoints.
  std::string_view source;
  /// Of the checkpoint that the run starts or resumes from.
  SourceFiles sourceFiles;
  TokenEntry &trainStep;
  /// Null if there is nothing to validate with, or on.
  TokenEntry *loss = nullptr;
  const Tokenizer &tokenizer;
  BatchLoader &batches;
  const ValidationRows &validation;
  /// Gives text from the present parameters. It may be empty.
  std::function<std::string()> sample;
  Schedule schedule;
  LoopState state;
};

struct TrainingResult {
  /// The signal that stopped the run early, or 0.
  int signal = 0;
  StepMetrics last;
  std::optional<std::string> sample;
};

/// Trains from `run.state` on, and shows progress on standard error. Throws at a non-finite number
/// or a failed write, and leaves the checkpoints as they were.
TrainingResult train(const TrainingRun &run, RunFolder &folder);

/// Such as "validation loss 1.1520  perplexity 3.16  bits per byte 1.6620".
std::string describe(const Evaluation &evaluation);

} // namespace nc
