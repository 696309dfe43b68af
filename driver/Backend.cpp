#include "driver/Backend.h"

#include "codegen/Compile.h"
#include "driver/Messages.h"
#include "driver/StableHlo.h"
#include "runtime/Machine.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace nc {
namespace {

class CpuBackend : public Backend {
public:
  explicit CpuBackend(cpu::Target target) : target(std::move(target)) {}

  std::string identity() const override {
    return llvm::formatv("cpu {0} {1} {2} {3} {4}", target.triple, target.name,
                         llvm::join(target.features, ","), target.threads, target.cacheBytes);
  }

  void configure(KernelPipelineOptions &options) const override {
    options.threads = target.threads;
    options.cacheBytes = target.cacheBytes;
    options.panelWidth = target.panelWidth();
    options.lanes = target.lanes;
    options.pairsBf16 = target.pairsBf16;
    options.prologues = true;
  }

  FailureOr<Artifact> generate(ModuleOp module) const override {
    return compileForCpu(module, target);
  }

  std::vector<std::string> textKinds() const override { return {"llvm", "asm"}; }

  FailureOr<std::string> print(ArrayRef<func::FuncOp> kernels, StringRef kind) const override {
    return printCpuCode(kernels, target, kind == "llvm" ? CodeText::Llvm : CodeText::Assembly);
  }

private:
  cpu::Target target;
};

} // namespace

std::unique_ptr<Backend> createBackend(const CompileOptions &options) {
  if (options.target == "cpu")
    return std::make_unique<CpuBackend>(orThrow(cpu::Target::create(
        options.arch, options.threads ? options.threads : defaultThreadCount())));
  if (options.target == "reference")
    throw UsageError("--target reference interprets a model and writes no code; use it with "
                     "`ncc run`, `ncc bench` or `ncc train`");
  if (options.target == "cuda")
    return createCudaBackend(options);
  if (options.target == "stablehlo")
    return createStableHloBackend(options);
  throw UsageError(
      unknownName("target", options.target, {"cpu", "cuda", "stablehlo", "reference"}));
}

} // namespace nc
