// nc-schedule: writes a whole and valid schedule on every kernel.
#pragma once

#include "codegen/Choices.h"
#include "mlir/Pass/Pass.h"

namespace nc {

struct SchedulePassOptions {
  /// The back end's decisions, which may depend on how the module launches a kernel.
  std::function<Scheduler(mlir::ModuleOp)> schedulerFor;
  /// What --schedules gives, by the kernel's key. It replaces the kernel's own schedule.
  llvm::StringMap<mlir::Attribute> given;
  bool remarks = false;
};

std::unique_ptr<mlir::Pass> createSchedulePass(SchedulePassOptions options);

/// For ncc-opt, where the pass's own options name the back end.
void registerSchedulePass();

} // namespace nc
