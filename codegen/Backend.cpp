#include "codegen/Backend.h"

#include "codegen/SchedulePass.h"
#include "runtime/Machine.h"
#include "runtime/ranks/Launcher.h"

namespace nc {

int64_t Backend::memoryBytes() const {
  return static_cast<int64_t>(totalMemory() / Launcher::fromEnvironment().localRanks);
}

int64_t Backend::defaultMemoryBudget() const {
  return std::min(KernelPipelineOptions().memoryBudget, memoryBytes() / 4);
}

void Backend::addSchedulePass(mlir::PassManager &manager,
                              const KernelPipelineOptions &options) const {
  manager.addPass(createSchedulePass(
      {.schedulerFor = [this](mlir::ModuleOp module) { return schedulerFor(module); },
       .given = options.schedules,
       .remarks = options.remarks}));
}

} // namespace nc
