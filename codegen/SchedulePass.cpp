#include "codegen/SchedulePass.h"

#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"

using namespace mlir;

namespace nc {
namespace {

struct SchedulePass : PassWrapper<SchedulePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SchedulePass)

  explicit SchedulePass(SchedulePassOptions options) : options(std::move(options)) {}

  StringRef getArgument() const override { return "nc-schedule"; }

  void runOnOperation() override {
    Scheduler decide = options.schedulerFor(getOperation());
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      if (!isKernel(kernel))
        continue;
      Choices choices(kernel);
      decide(kernel, choices);
      if (std::string rule = choices.brokenRule(); !rule.empty()) {
        emitError(kernel.getLoc()) << "invalid schedule for @" << kernel.getName() << ": " << rule;
        return signalPassFailure();
      }
      bool given = choices.schedule() == scheduleOf(kernel);
      kernel->setDiscardableAttr(attr::Schedule, choices.schedule());
      if (options.remarks)
        emitRemark(kernel.getLoc())
            << "schedule: @" << kernel.getName() << " gets " << choices.schedule() << ": "
            << (given ? "as given" : choices.explanation());
    }
  }

  SchedulePassOptions options;
};

} // namespace

std::unique_ptr<Pass> createSchedulePass(SchedulePassOptions options) {
  return std::make_unique<SchedulePass>(std::move(options));
}

} // namespace nc
