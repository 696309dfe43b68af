// Which checkpoint and model `train --resume` goes on with, and whether the command still fits
// them.
#pragma once

#include "harness/commands/Train.h"

namespace nc {

struct ResumePoint {
  std::string checkpoint;
  LoopState state;
};

/// The newest checkpoint that is whole, with a warning for each that is not. Nothing if the run
/// has none yet. Throws if all are damaged.
std::optional<ResumePoint> findResumePoint(const RunFolder &folder);

/// The request that gives the checkpoint's own model, with the run's settings and those changes of
/// `given` that a run can take, which it notes. Throws if `given` is of another model.
ModelRequest requestToResume(const ModelLoader &loader, const ResumePoint &point,
                             ModelRequest given);

/// Throws if the seed is not the run's, and notes a change in the number of threads.
void compareLoops(const ResumePoint &point, const LoopState &fresh);

/// Fills the options that this command leaves out with those that the run last had.
void recallOptions(const RunFolder &folder, TrainOptions &options);
void rememberOptions(RunFolder &folder, TrainOptions options);

/// The config with these hyperparameters.
std::string configWith(const std::string &config, const std::map<std::string, double> &values);

} // namespace nc
