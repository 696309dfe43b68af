// The back end of --target cuda.
#include "codegen/Backend.h"

#include "codegen/OrThrow.h"
#include "codegen/ptx/Compile.h"
#include "codegen/ptx/common/Schedules.h"
#include "passes/Passes.h"
#include "passes/kernels/RecomputeLayers.h"
#include "runtime/cuda/Device.h"
#include "runtime/format/ArtifactFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace nc::ptx {
namespace {

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(Target target) : target(target) {}

  std::string identity() const override {
    return llvm::formatv("cuda {0} {1}", target.name,
                         target.tile ? StringRef(target.tile->name) : "");
  }

  int64_t memoryBytes() const override { return target.memoryBytes; }
  int64_t defaultMemoryBudget() const override { return target.memoryBytes * 2 / 5; }

  DecodingLayout decodingLayout() const override {
    return {.panelWidth = 1, .bf16 = target.isAmpereOrLater()};
  }

  // There is no nc-recompute: matmuls read their operands from memory, so a value that is computed
  // again would be stored again.
  std::string arch() const override { return target.name.str(); }

  void addPasses(PassManager &manager, const KernelPipelineOptions &options) const override {
    // With no cache to slice for there is one team, and this only sizes the partial sums.
    constexpr int64_t Threads = 1024;
    addBatchPipeline(manager, options, {.threads = Threads});
    // Each chunk adds to the whole gradient of the weight, so chunks should be few.
    manager.addPass(createLowerLoss(options.withRules<LowerLossOptions>(
        {.chunkBytes = options.memoryBudget / 16, .picksFirst = true, .skipClasses = 0})));
    manager.addPass(createLiveTiles(options.withRules<LiveTilesOptions>()));
    manager.addPass(createPeelAttention(
        options.withRules<PeelAttentionOptions>({.widestHead = widestHead(target)})));
    // Before anything is stored as bf16, which cannot pass between entries.
    manager.addPass(createSplitBackward());
    if (options.fp8)
      manager.addPass(
          createQuantizeFp8({.remarks = options.remarks, .transposes = target.hasFp8()}));
    if (target.isAmpereOrLater()) {
      manager.addPass(createMergeMatmuls(options.withRules<MergeMatmulsOptions>()));
      manager.addPass(createRoundResults(options.withRules<RoundResultsOptions>()));
      manager.addPass(createStoreBf16(options.withRules<StoreBf16Options>()));
      manager.addPass(createShareBf16(options.withRules<ShareBf16Options>()));
      manager.addPass(createShrinkSaved(options.withRules<ShrinkSavedOptions>()));
    }
    manager.addPass(createSplitLines({.fewestRows = 4 * Threads}));
    addRecomputingAndPlanning(manager, options, [options](PassManager &planning) {
      planning.addPass(createSplitSums(
          options.withRules<SplitSumsOptions>({.threads = Threads, .rowsFirst = true})));
      planning.addPass(createFuse(options.withRules<FuseOptions>({.extras = true})));
      planning.addPass(createMergeMaps(options.withRules<MergeMapsOptions>()));
      planning.addPass(createDeduplicate(options.withRules<DeduplicateOptions>()));
      planning.addPass(createBatchUpdates(options.withRules<BatchUpdatesOptions>()));
      planning.addPass(
          createPlan(options.withRules<PlanOptions>({.alignment = GpuAlignment, .linger = 3})));
    });
    addSchedulePass(manager, options);
  }

  Scheduler schedulerFor(ModuleOp module) const override {
    return ptx::schedulerFor(module, target);
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    FailureOr<Artifact> artifact = compile(module, target);
    if (succeeded(artifact))
      validateArtifact(*artifact);
    return artifact;
  }

  void completeForFile(Artifact &artifact) const override {
    // The driver can still compile the PTX.
    if (llvm::Error error = addCubins(artifact))
      llvm::errs() << "ncc: warning: " << llvm::toString(std::move(error)) << "\n";
  }

  FailureOr<std::string> print(ArrayRef<func::FuncOp> kernels, CodeText kind) const override {
    return ptx::print(kernels, target, kind);
  }

private:
  Target target;
};

const MatmulTile *tileNamed(const std::string &name, const Target &target) {
  if (!target.hasWgmma())
    throw UsageError("--matmul-tile needs --arch sm_90a");
  std::vector<std::string> names;
  for (const MatmulTile &tile : MatmulTiles) {
    if (tile.name == name)
      return &tile;
    names.push_back(tile.name.str());
  }
  throw UsageError("unknown tile '" + name + "'; use one of " + llvm::join(names, ", "));
}

llvm::Expected<Target> targetAtHand() {
  try {
    cuda::Device device = cuda::Device::first();
    llvm::Expected<Target> target = Target::forDevice(device.capability, device.driverVersion);
    // What is free varies from run to run, and the plan decides the order of sums.
    if (target)
      target->memoryBytes = static_cast<int64_t>(device.memoryBytes);
    return target;
  } catch (const Error &error) {
    throw Error(std::string(error.what()) +
                "; to compile without a GPU, name one with --arch, such as sm_80");
  }
}

} // namespace

std::unique_ptr<Backend> createBackend(const BackendOptions &options) {
  Target target = orThrow(options.arch.empty() ? targetAtHand() : Target::create(options.arch));
  if (!options.matmulTile.empty())
    target.tile = tileNamed(options.matmulTile, target);
  return std::make_unique<CudaBackend>(target);
}

} // namespace nc::ptx
