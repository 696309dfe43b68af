// Finds faster schedules for an entry's kernels by timing them.
#pragma once

#include "driver/Driver.h"
#include "driver/tune/ScheduleFile.h"

namespace nc {

struct Tuning {
  /// The kernels that take the most time come first.
  ScheduleFile file;
  int64_t timed = 0;
  /// Whether the time ran out before the candidates.
  bool hasMore = false;
  /// Set if not even one round fitted.
  double secondsForRound = 0;

  /// The kernels that a new schedule made faster. The file has those only if the step gained.
  int64_t winners = 0;
  bool stepGained = false;
  /// The whole step, in pairs of runs without and with them.
  int64_t pairs = 0;
  int64_t pairsWon = 0;
  double secondsBefore = 0;
  double medianRatio = 1;
};

/// `module` is lowered and has one entry. It ends by `deadline`, in `nanoseconds()`, unless one
/// compile and two steps take longer.
Tuning tune(Driver &driver, mlir::ModuleOp module, int64_t deadline);

} // namespace nc
