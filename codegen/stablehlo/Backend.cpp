// The back end of --target stablehlo.
#include "codegen/Backend.h"

#include "codegen/Launches.h"
#include "codegen/stablehlo/Export.h"
#include "passes/Passes.h"
#include "runtime/support/Error.h"

using namespace mlir;

namespace nc::stablehlo {
namespace {

class StableHloBackend final : public Backend {
public:
  std::string identity() const override { return "stablehlo"; }

  void addPasses(PassManager &manager, const KernelPipelineOptions &options) const override {
    if (options.fp8)
      throw Error("--target stablehlo has no FP8; use --set dtype=bf16");
    if (options.ranks > 1)
      throw UsageError("--target stablehlo runs on one device, and cannot be divided among ranks");
    // XLA makes its own kernels, but does not divide a batch that is too large.
    manager.addPass(createSplitBatch({.remarks = options.remarks,
                                      .microBatch = options.microBatch,
                                      .memoryBudget = options.memoryBudget}));
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    Artifact artifact{.target = "stablehlo"};
    for (auto function : module.getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      FailureOr<Exported> exported = exportEntry(function);
      if (failed(exported))
        return failure();
      artifact.code += exported->text + '\0';
      artifact.entries.emplace_back(signatureOf(function))
          .body.steps.emplace_back(Launch{static_cast<uint32_t>(artifact.kernels.size())});
      artifact.kernels.push_back({.name = function.getName().str(), .flops = exported->flops});
    }
    return artifact;
  }
};

} // namespace

std::unique_ptr<Backend> createBackend(const BackendOptions &options) {
  if (!llvm::is_contained({"", "cpu", "gpu", "tpu"}, options.arch))
    throw UsageError("--target stablehlo runs on --arch cpu, gpu or tpu, not " + options.arch);
  return std::make_unique<StableHloBackend>();
}

} // namespace nc::stablehlo
