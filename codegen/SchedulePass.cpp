#include "codegen/SchedulePass.h"

#include "codegen/KernelKeys.h"
#include "codegen/Targets.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "runtime/support/Error.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace nc {

#define GEN_PASS_DECL
#define GEN_PASS_DEF_SCHEDULEKERNELS
#include "codegen/SchedulePass.h.inc"

namespace {

std::string whyChosen(const Choices &choices, ScheduleAttr wanted, StringRef giver) {
  std::string reasons = choices.explanation();
  if (choices.schedule() == wanted)
    return ("as given" + giver).str();
  if (reasons.empty())
    reasons = choices.neighbours().empty() ? "there is no other" : "the defaults";
  return wanted ? ("partly as given" + giver + "; " + reasons).str() : reasons;
}

struct ScheduleKernels : impl::ScheduleKernelsBase<ScheduleKernels> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    if (setup.schedulerFor)
      return success();
    try {
      const TargetInfo *info = findTarget(target);
      if (!info || !info->hasKernels())
        throw Error("target must be cpu or cuda, but is '" + target + "'");
      std::shared_ptr backend = info->createBackend({.arch = arch, .threads = threads});
      setup.schedulerFor = [backend](ModuleOp module) { return backend->schedulerFor(module); };
      return success();
    } catch (const Error &error) {
      return emitError(UnknownLoc::get(context)) << "nc-schedule: " << error.what();
    }
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (auto entry : module.getOps<func::FuncOp>())
      if (entry.isPublic() && !entry->hasAttr(attr::FrameBytes)) {
        emitError(entry.getLoc(), "nc-schedule needs an entry that nc-plan has run on");
        return signalPassFailure();
      }
    Scheduler decide = setup.schedulerFor(module);
    KernelKeys keys;
    for (auto kernel : module.getOps<func::FuncOp>())
      if (isKernel(kernel) && failed(schedule(kernel, decide, keys)))
        return signalPassFailure();
  }

  LogicalResult schedule(func::FuncOp kernel, const Scheduler &decide, KernelKeys &keys) {
    Attribute listed = setup.given.empty() ? nullptr : setup.given.lookup(keys.of(kernel));
    ScheduleAttr wanted = listed ? cast<ScheduleAttr>(listed) : scheduleOf(kernel);
    StringRef giver = listed ? " by --schedules" : "";
    Choices choices(&getContext(), wanted);
    decide(kernel, choices);
    if (std::string rule = choices.brokenRule(); !rule.empty())
      return emitError(kernel.getLoc()) << "invalid schedule for @" << kernel.getName()
                                        << (listed ? " in --schedules" : "") << ": " << rule;
    kernel->setDiscardableAttr(attr::Schedule, choices.schedule());
    if (remarks)
      emitRemark(kernel.getLoc()) << "schedule: @" << kernel.getName() << " gets "
                                  << choices.schedule() << ": "
                                  << whyChosen(choices, wanted, giver);
    return success();
  }

  SchedulePassOptions setup;
};

} // namespace

std::unique_ptr<Pass> createSchedulePass(SchedulePassOptions options) {
  auto pass = std::make_unique<ScheduleKernels>(ScheduleKernelsOptions{.remarks = options.remarks});
  pass->setup = std::move(options);
  return pass;
}

void registerSchedulePass() {
  registerPass([] { return createScheduleKernels(); });
}

} // namespace nc
