#include "codegen/Backend.h"

#include "codegen/SchedulePass.h"
#include "runtime/Machine.h"
#include "runtime/ranks/Launcher.h"

namespace nc {

int64_t Backend::defaultMemoryBudget() const {
  uint64_t share = totalMemory() / 4 / Launcher::fromEnvironment().localRanks;
  return std::min(KernelPipelineOptions().memoryBudget, static_cast<int64_t>(share));
}

void Backend::addSchedulePass(mlir::PassManager &manager,
                              const KernelPipelineOptions &options) const {
  manager.addPass(createSchedulePass(
      {.schedulerFor = [this](mlir::ModuleOp module) { return schedulerFor(module); },
       .given = options.schedules,
       .remarks = options.remarks}));
}

} // namespace nc
