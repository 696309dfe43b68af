// nc-schedule: writes a whole and valid schedule on every kernel.
#pragma once

#include "codegen/Choices.h"
#include "mlir/Pass/Pass.h"

namespace nc {

struct SchedulePassOptions {
  /// The back end's decisions, which may depend on how the module launches a kernel.
  std::function<Scheduler(mlir::ModuleOp)> schedulerFor;
  bool remarks = false;
};

std::unique_ptr<mlir::Pass> createSchedulePass(SchedulePassOptions options);

} // namespace nc
