// Takes a module's kernels through LLVM, on several threads, and links them.
#include "codegen/cpu/Compile.h"

#include "codegen/Launches.h"
#include "codegen/cpu/Denormals.h"
#include "codegen/cpu/KernelBuilder.h"
#include "codegen/cpu/Link.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"

using mlir::func::FuncOp;

namespace nc {
namespace {

/// x86's addressing modes leave loop strength reduction nothing to gain in these loops, and with
/// its analyses it takes a quarter of the compile.
class PassManager final : public llvm::legacy::PassManager {
public:
  explicit PassManager(bool reducesStrength) : reducesStrength(reducesStrength) {}

  void add(llvm::Pass *pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (reducesStrength || !info ||
        !llvm::is_contained({"loop-reduce", "canon-freeze"}, info->getPassArgument()))
      llvm::legacy::PassManager::add(owned.release());
  }

private:
  bool reducesStrength;
};

/// LLVM 22 takes a quotient of two zero lanes for zero, and drops the mask that hides its NaN.
/// A fence costs no instruction, and keeps it from looking.
void fenceQuotients(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &quotient : llvm::instructions(function))
      if (quotient.getOpcode() == llvm::Instruction::FDiv && quotient.getType()->isVectorTy()) {
        llvm::IRBuilder<> after(quotient.getNextNode());
        llvm::CallInst *fence = after.CreateArithmeticFence(&quotient, quotient.getType());
        quotient.replaceAllUsesWith(fence);
        fence->setArgOperand(0, &quotient);
      }
}

/// Some kernels, with an LLVM context and back end of their own.
class Unit {
public:
  Unit(const cpu::Target &target, bool keepsDenormals)
      : target(target), keepsDenormals(keepsDenormals), module("kernels", context) {
    llvm::Triple triple(target.triple);
    std::string error;
    std::string features = "+" + llvm::join(target.features, ",+");
    machine.reset(llvm::TargetRegistry::lookupTarget(triple, error)
                      ->createTargetMachine(triple, triple.isX86() ? "x86-64" : "generic", features,
                                            {}, llvm::Reloc::PIC_, std::nullopt,
                                            llvm::CodeGenOptLevel::Less));
    module.setTargetTriple(triple);
    module.setDataLayout(machine->createDataLayout());
  }

  /// nc-schedule has made the kernel's schedule whole and valid, so nothing is picked here.
  void add(const cpu::Site &site, Kernel &info) {
    Choices choices(site.kernel);
    cpu::KernelBuilder builder{site.kernel, target, module, info};
    cpu::scheduleKernel(site, choices)(builder);
    if (keepsDenormals)
      for (const auto &phase : info.phases)
        cpu::keepDenormalsIn(*module.getFunction(phase.symbol));
  }

  /// Gives LLVM IR if no file type is asked for.
  llvm::Expected<std::string> finish(std::optional<llvm::CodeGenFileType> type) {
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    fenceQuotients(module);
    if (llvm::verifyModule(module, &stream))
      return llvm::createStringError("internal error: generated invalid code: " + bytes);
    // The schedules are already what they should be; only their bookkeeping is left to clean up.
    PassManager passes(/*reducesStrength=*/!module.getTargetTriple().isX86());
    passes.add(llvm::createPromoteMemoryToRegisterPass());
    passes.add(llvm::createEarlyCSEPass());
    passes.add(llvm::createCFGSimplificationPass());
    if (type)
      machine->addPassesToEmitFile(passes, stream, nullptr, *type);
    passes.run(module);
    if (!type)
      module.print(stream, nullptr);
    return std::string(bytes);
  }

private:
  const cpu::Target &target;
  bool keepsDenormals;
  llvm::LLVMContext context;
  llvm::Module module;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Deals the kernels into units of about equal work. Those with tiles are kept together as far as
/// that allows, since each unit generates the tiles that it uses.
std::vector<std::vector<size_t>> deal(llvm::ArrayRef<FuncOp> kernels, const Artifact &artifact,
                                      size_t units) {
  auto order = llvm::to_vector(llvm::seq(kernels.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::pair(artifact.kernels[a].flops, a) > std::pair(artifact.kernels[b].flops, b);
  });
  auto weight = [&](size_t index) {
    FuncOp kernel = kernels[index];
    bool attends =
        !kernel.getOps<AttentionOp>().empty() || !kernel.getOps<AttentionGradOp>().empty();
    size_t loops = attends ? 200 : 25;
    return kernel.front().getOperations().size() + (artifact.kernels[index].flops ? loops : 8);
  };
  size_t total = llvm::sum_of(llvm::map_range(order, weight));
  std::vector<std::vector<size_t>> dealt(units);
  size_t before = 0;
  for (size_t index : order) {
    dealt[before * units / total].push_back(index);
    before += weight(index);
  }
  llvm::erase_if(dealt, [](const std::vector<size_t> &unit) { return unit.empty(); });
  return dealt;
}

} // namespace

mlir::FailureOr<Artifact> compileForCpu(mlir::ModuleOp module, const cpu::Target &target) {
  Artifact artifact{.target = "cpu",
                    .arch = target.name,
                    .triple = target.triple,
                    .features = target.features,
                    .threads = target.threads};
  auto kernels = describeLaunches(module, artifact);
  if (failed(kernels))
    return mlir::failure();
  cpu::Sites sites(module, target);
  bool keepsDenormals = cpu::countsOnDenormals(module);

  llvm::DefaultThreadPool pool(llvm::hardware_concurrency());
  size_t units = std::clamp<size_t>(kernels->size() / 4, 1, pool.getMaxConcurrency());
  std::vector<std::vector<size_t>> dealt = deal(*kernels, artifact, units);
  dealt.resize(std::max<size_t>(dealt.size(), 1));
  std::vector<std::string> objects(dealt.size());
  std::vector<std::string> errors(dealt.size());
  for (size_t index = 0; index < dealt.size(); ++index)
    pool.async([&, index] {
      Unit unit(target, keepsDenormals);
      for (size_t kernel : dealt[index])
        unit.add(sites.of((*kernels)[kernel]), artifact.kernels[kernel]);
      if (llvm::Error error =
              unit.finish(llvm::CodeGenFileType::ObjectFile).moveInto(objects[index]))
        errors[index] = llvm::toString(std::move(error));
    });
  pool.wait();
  for (const std::string &error : errors)
    if (!error.empty())
      return mlir::emitError(module.getLoc(), error);
  if (llvm::Error error = cpu::linkShared(objects).moveInto(artifact.code))
    return mlir::emitError(module.getLoc(), llvm::toString(std::move(error)));
  return artifact;
}

mlir::FailureOr<std::string> printCpuCode(llvm::ArrayRef<FuncOp> kernels, const cpu::Target &target,
                                          CodeText kind) {
  if (kernels.empty())
    return std::string();
  auto module = kernels.front()->getParentOfType<mlir::ModuleOp>();
  cpu::Sites sites(module, target);
  Unit unit(target, cpu::countsOnDenormals(module));
  for (FuncOp kernel : kernels) {
    Kernel info{.name = kernel.getName().str()};
    unit.add(sites.of(kernel), info);
  }
  std::string text;
  auto type = kind == CodeText::Assembly ? std::optional(llvm::CodeGenFileType::AssemblyFile)
                                         : std::nullopt;
  if (llvm::Error error = unit.finish(type).moveInto(text))
    return mlir::emitError(module.getLoc(), llvm::toString(std::move(error)));
  return text;
}

} // namespace nc
