// The back end of --target cuda.
#include "codegen/ptx/Compile.h"
#include "codegen/ptx/Schedules.h"
#include "runtime/cuda/Device.h"
#include "tools/Backend.h"
#include "tools/Messages.h"

using namespace mlir;

namespace nc {
namespace {

class CudaBackend : public Backend {
public:
  CudaBackend(ptx::Target target, int64_t memoryBudget)
      : target(target), memoryBudget(memoryBudget ? memoryBudget : target.memoryBytes * 2 / 5) {}

  std::string identity() const override {
    return llvm::formatv("cuda {0} {1}", target.name, memoryBudget);
  }

  void configure(KernelPipelineOptions &options) const override {
    // With no cache to slice for there is one team, and this only sizes the partial sums.
    options.threads = 1024;
    options.memoryBudget = memoryBudget;
    // Each chunk adds to the whole gradient of the weight, so chunks should be few.
    options.lossChunkBytes = memoryBudget / 16;
    options.gpu = {ptx::widestHead(target), target.isAmpereOrLater(), GpuAlignment};
    // Matmuls read their operands from memory, so a value that is computed again is stored again.
    options.disabled.emplace_back("recompute");
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    return ptx::compile(module, target);
  }

  void completeForFile(Artifact &artifact) const override {
    // The driver can still compile the PTX.
    if (llvm::Error error = ptx::addCubins(artifact))
      llvm::errs() << "ncc: warning: " << llvm::toString(std::move(error)) << "\n";
  }

  std::vector<std::string> textKinds() const override { return {"llvm", "ptx"}; }

  FailureOr<std::string> print(ArrayRef<func::FuncOp> kernels, StringRef kind) const override {
    return ptx::print(kernels, target, kind == "llvm" ? CodeText::Llvm : CodeText::Assembly);
  }

private:
  ptx::Target target;
  int64_t memoryBudget;
};

int capabilityAtHand() {
  try {
    return cuda::Device::first().capability;
  } catch (const Error &error) {
    throw Error(std::string(error.what()) +
                "; to compile without a GPU, name one with --arch, such as sm_80");
  }
}

} // namespace

std::unique_ptr<Backend> createCudaBackend(const CompileOptions &options) {
  if (options.ranks > 1)
    throw Error("a job of several ranks needs --target cpu");
  return std::make_unique<CudaBackend>(orThrow(options.arch.empty()
                                                   ? ptx::Target::forCapability(capabilityAtHand())
                                                   : ptx::Target::create(options.arch)),
                                       options.memoryBudget);
}

} // namespace nc
