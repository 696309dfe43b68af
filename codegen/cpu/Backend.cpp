// The back end of --target cpu.
#include "codegen/Backend.h"

#include "codegen/OrThrow.h"
#include "codegen/cpu/Compile.h"
#include "codegen/cpu/Schedules.h"
#include "passes/Passes.h"
#include "passes/kernels/RecomputeLayers.h"
#include "runtime/Machine.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace nc::cpu {
namespace {

class CpuBackend final : public Backend {
public:
  explicit CpuBackend(Target target) : target(std::move(target)) {}

  std::string arch() const override { return target.name; }

  std::string identity() const override {
    return llvm::formatv("cpu {0} {1} {2} {3} {4}", target.triple, target.name,
                         llvm::join(target.features, ","), target.threads, target.cacheBytes);
  }

  DecodingLayout decodingLayout() const override {
    return {.panelWidth = target.panelWidth(),
            .i16 = target.pairsI16,
            .transposeKeys = true,
            .bf16Cache = true};
  }

  void addPasses(PassManager &manager, const KernelPipelineOptions &options) const override {
    manager.addPass(createGramIteration(options.withRules<GramIterationOptions>()));
    addBatchPipeline(manager, options,
                     {.threads = target.threads, .cacheBytes = target.cacheBytes});
    manager.addPass(createLowerLoss(options.withRules<LowerLossOptions>()));
    manager.addPass(createLiveTiles(options.withRules<LiveTilesOptions>()));
    if (options.fp8)
      manager.addPass(createQuantizeFp8({.remarks = options.remarks}));
    // After the last clean-up, which would merge the copies again.
    manager.addPass(createRecompute(options.withRules<RecomputeOptions>()));
    manager.addPass(createSkipZeros(
        options.withRules<SkipZerosOptions>({.lanes = target.lanes, .pairs = target.pairsBf16})));
    // Once it is settled what is saved, and before anything is packed or fused across the cut.
    manager.addPass(createSplitBackward());
    manager.addPass(createPackWeights(options.withRules<PackWeightsOptions>(
        {.width = target.panelWidth(), .pairs = target.pairsBf16})));
    if (target.pairsBf16)
      manager.addPass(
          createStoreBf16(options.withRules<StoreBf16Options>({.onlyReplacing = true})));
    manager.addPass(createCompactRows(options.withRules<CompactRowsOptions>()));
    manager.addPass(createSplitLines());
    addRecomputingAndPlanning(manager, options, [options, this](PassManager &planning) {
      planning.addPass(
          createSplitSums(options.withRules<SplitSumsOptions>({.threads = target.threads})));
      planning.addPass(createFuse(options.withRules<FuseOptions>({.prologues = true})));
      planning.addPass(createDeduplicate(options.withRules<DeduplicateOptions>()));
      planning.addPass(
          createInterleave(options.withRules<InterleaveOptions>({.threads = target.threads})));
      planning.addPass(createPlan(options.withRules<PlanOptions>()));
    });
    addSchedulePass(manager, options);
  }

  Scheduler schedulerFor(ModuleOp module) const override {
    return cpu::schedulerFor(module, target);
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    return compileForCpu(module, target);
  }

  FailureOr<std::string> print(ArrayRef<func::FuncOp> kernels, CodeText kind) const override {
    return printCpuCode(kernels, target, kind);
  }

private:
  Target target;
};

} // namespace

std::unique_ptr<Backend> createBackend(const BackendOptions &options) {
  return std::make_unique<CpuBackend>(orThrow(
      Target::create(options.arch, options.threads ? options.threads : defaultThreadCount())));
}

} // namespace nc::cpu
