// `ncc tune`.
#pragma once

#include "driver/CompileOptions.h"

namespace nc {

struct TuneOptions {
  /// If empty, train_step or the only one.
  std::string entry;
  /// For the whole command.
  double seconds = 60;
  /// "-" stands for standard output.
  std::string output;
};

void runTune(const std::string &model, CompileOptions options, const TuneOptions &tuning);

} // namespace nc
