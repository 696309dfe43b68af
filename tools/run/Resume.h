// Which checkpoint `train --resume` goes on from, and whether the command still fits it.
#pragma once

#include "harness/RunFolder.h"
#include "tools/run/Commands.h"

namespace nc {

struct ResumePoint {
  std::string checkpoint;
  LoopState state;
};

/// The newest checkpoint that is whole, with a warning for each that is not. Nothing if the run
/// has none yet. Throws if all are damaged.
std::optional<ResumePoint> findResumePoint(const RunFolder &folder);

/// Throws if the model is not the checkpoint's, and notes each change that a run can take.
/// `settings` are those of this command line.
void compareModels(const ResumePoint &point, const Artifact &artifact, const std::string &config,
                   const std::vector<Setting> &settings);

/// Throws if the seed is not the run's, and notes a change in the number of threads.
void compareLoops(const ResumePoint &point, const LoopState &fresh);

/// The config with these hyperparameters.
std::string configWith(const std::string &config, const std::map<std::string, double> &values);

} // namespace nc
