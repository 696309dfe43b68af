// The back end of --target cuda.
#include "codegen/ptx/Compile.h"
#include "codegen/ptx/common/Schedules.h"
#include "driver/Backend.h"
#include "driver/Messages.h"
#include "runtime/cuda/Device.h"
#include "runtime/format/ArtifactFile.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace nc {
namespace {

class CudaBackend : public Backend {
public:
  CudaBackend(ptx::Target target, const CompileOptions &options)
      : target(target),
        memoryBudget(options.memoryBudget ? options.memoryBudget : target.memoryBytes * 2 / 5),
        remarks(options.remarks) {}

  std::string identity() const override {
    return llvm::formatv("cuda {0} {1} {2}", target.name, memoryBudget,
                         target.tile ? StringRef(target.tile->name) : "");
  }

  void configure(KernelPipelineOptions &options) const override {
    // With no cache to slice for there is one team, and this only sizes the partial sums.
    options.threads = 1024;
    options.memoryBudget = memoryBudget;
    // Each chunk adds to the whole gradient of the weight, so chunks should be few.
    options.lossChunkBytes = memoryBudget / 16;
    options.gpu = {ptx::widestHead(target), target.isAmpereOrLater(), GpuAlignment,
                   target.hasFp8()};
    // Matmuls read their operands from memory, so a value that is computed again is stored again.
    options.disabled.emplace_back("recompute");
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    FailureOr<Artifact> artifact = ptx::compile(module, target, remarks);
    if (succeeded(artifact))
      validateArtifact(*artifact);
    return artifact;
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
  bool remarks;
};

const ptx::MatmulTile *tileNamed(const std::string &name, const ptx::Target &target) {
  if (!target.hasWgmma())
    throw UsageError("--matmul-tile needs --arch sm_90a");
  std::vector<std::string> names;
  for (const ptx::MatmulTile &tile : ptx::MatmulTiles) {
    if (tile.name == name)
      return &tile;
    names.push_back(tile.name.str());
  }
  throw UsageError("unknown tile '" + name + "'; use one of " + llvm::join(names, ", "));
}

llvm::Expected<ptx::Target> targetAtHand() {
  try {
    cuda::Device device = cuda::Device::first();
    return ptx::Target::forDevice(device.capability, device.driverVersion);
  } catch (const Error &error) {
    throw Error(std::string(error.what()) +
                "; to compile without a GPU, name one with --arch, such as sm_80");
  }
}

} // namespace

std::unique_ptr<Backend> createCudaBackend(const CompileOptions &options) {
  ptx::Target target =
      orThrow(options.arch.empty() ? targetAtHand() : ptx::Target::create(options.arch));
  if (!options.matmulTile.empty())
    target.tile = tileNamed(options.matmulTile, target);
  return std::make_unique<CudaBackend>(target, options);
}

} // namespace nc
