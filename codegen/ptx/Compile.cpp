// Takes a module's kernels through LLVM's NVPTX back end, on several threads.
#include "codegen/ptx/Compile.h"

#include "codegen/Launches.h"
#include "codegen/ptx/Dispatch.h"
#include "dialect/ir/Narrow.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"

#include <mutex>

using mlir::func::FuncOp;

namespace nc::ptx {
namespace {

/// Modules are generated and assembled side by side. Their size is fixed, so that the artifact does
/// not depend on the machine that made it.
constexpr size_t KernelsPerModule = 8;

/// `mma.sync` takes FP8 from PTX 8.4 on. Only a module that uses it asks for so new a driver.
int ptxVersionFor(mlir::ModuleOp module, const Target &target) {
  for (FuncOp kernel : module.getOps<FuncOp>())
    for (ConvertOp convert : kernel.getOps<ConvertOp>())
      if (target.hasFp8() && fp8FormatOf(convert.getResult()))
        return std::max(target.ptxVersion, 84);
  return target.ptxVersion;
}

/// Some kernels, with an LLVM context and back end of their own.
class Unit {
public:
  Unit(const Target &target, int ptxVersion) : target(target), module("kernels", context) {
    static std::once_flag once;
    std::call_once(once, [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
      // Blackwell's arithmetic on pairs has no calibration case, so nothing could test it.
      llvm::cl::getRegisteredOptions().lookup("nvptx-no-f32x2")->addOccurrence(0, "", "true");
    });
    llvm::Triple triple("nvptx64-nvidia-cuda");
    std::string error;
    machine.reset(llvm::TargetRegistry::lookupTarget(triple, error)
                      ->createTargetMachine(triple, target.name,
                                            "+ptx" + std::to_string(ptxVersion), {}, std::nullopt,
                                            std::nullopt, llvm::CodeGenOptLevel::Less));
    module.setTargetTriple(triple);
    module.setDataLayout(machine->createDataLayout());
  }

  void add(FuncOp kernel, const Usage &usage, Kernel &info) {
    Choices choices(kernel);
    KernelBuilder builder(kernel, target, usage, choices, context, info);
    builder.module = &module;
    buildKernel(builder);
    if (!refusal.empty())
      return;
    if (!builder.refusal.empty())
      refusal = "the kernel " + info.name + " cannot run on " + target.name.str() + ": " +
                builder.refusal;
    else if (std::string rule = choices.brokenRule(); !rule.empty())
      refusal = "invalid schedule for @" + info.name + ": " + rule;
  }

  llvm::Expected<std::string> finish(CodeText kind) {
    if (!refusal.empty())
      return llvm::createStringError(refusal);
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    if (llvm::verifyModule(module, &stream))
      return llvm::createStringError("internal error: generated invalid code: " + bytes);
    llvm::legacy::PassManager passes;
    passes.add(llvm::createPromoteMemoryToRegisterPass());
    passes.add(llvm::createEarlyCSEPass());
    if (kind == CodeText::Assembly)
      machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
    if (kind == CodeText::Llvm)
      module.print(stream, nullptr);
    return std::string(bytes);
  }

private:
  const Target &target;
  llvm::LLVMContext context;
  llvm::Module module;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::string refusal;
};

/// Each launch has the whole GPU, so the first team takes all trips of a loop.
void joinTeams(StepList &list) {
  for (Step &step : list.steps)
    if (auto *loop = std::get_if<Loop>(&step)) {
      loop->teams = 1;
      joinTeams(loop->body);
    }
}

/// Runs `work` on each number below `count`, and returns the error of the first that has one.
llvm::Error inParallel(size_t count, llvm::function_ref<llvm::Error(size_t)> work) {
  std::vector<std::string> errors(count);
  llvm::DefaultThreadPool pool(llvm::hardware_concurrency());
  for (size_t index = 0; index < count; ++index)
    pool.async([&, index] { errors[index] = llvm::toString(work(index)); });
  pool.wait();
  for (const std::string &error : errors)
    if (!error.empty())
      return llvm::createStringError(error);
  return llvm::Error::success();
}

llvm::Error assemble(llvm::StringRef ptxas, llvm::StringRef arch, GpuModule &module) {
  std::array<llvm::SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover, suffix] :
       llvm::zip(paths, removers, std::array{"ptx", "cubin", "log"})) {
    if (std::error_code problem = llvm::sys::fs::createTemporaryFile("ncc", suffix, path))
      return llvm::createStringError("cannot make a temporary file: " + problem.message());
    remover.setFile(path);
  }
  auto &[source, binary, log] = paths;
  if (llvm::Error error = llvm::writeToOutput(source, [&](llvm::raw_ostream &stream) {
        stream << module.ptx;
        return llvm::Error::success();
      }))
    return error;
  bool failed =
      llvm::sys::ExecuteAndWait(ptxas, {ptxas, "-arch", arch, "-o", binary, source}, std::nullopt,
                                {llvm::StringRef(), log.str(), log.str()}) != 0;
  auto written = llvm::MemoryBuffer::getFile(failed ? log : binary);
  llvm::StringRef content = written ? (*written)->getBuffer() : "";
  if (failed || content.empty())
    return llvm::createStringError(ptxas + " failed: " + content.split('\n').first);
  module.cubin = content;
  return llvm::Error::success();
}

} // namespace

Scheduler schedulerFor(mlir::ModuleOp module, const Target &target) {
  struct Launches {
    llvm::StringMap<std::pair<Kernel, Usage>> kernels;
    /// For the probes that find an operand's strides.
    llvm::LLVMContext context;
  };
  auto launches = std::make_shared<Launches>();
  Artifact artifact;
  // After an error here, kernels count as never launched.
  if (succeeded(describeLaunches(module, artifact))) {
    batchLaunches(artifact);
    for (auto [info, usage] : llvm::zip(artifact.kernels, findUsages(artifact)))
      launches->kernels[info.name] = {info, usage};
  }
  return [launches, target](FuncOp kernel, Choices &choices) {
    auto [info, usage] = launches->kernels.lookup(kernel.getName());
    KernelBuilder builder(kernel, target, usage, choices, launches->context, info);
    buildKernel(builder);
  };
}

mlir::FailureOr<Artifact> compile(mlir::ModuleOp module, const Target &target) {
  Artifact artifact{.target = "cuda", .arch = target.name.str(), .triple = "nvptx64-nvidia-cuda"};
  mlir::WalkResult loops = module.walk([](LoopOp loop) -> mlir::WalkResult {
    if (loop.getTeams() > 1 && loop.getSums() > 0)
      return loop.emitOpError("has totals for several teams, which a GPU lacks; use teams 1");
    return mlir::success();
  });
  if (loops.wasInterrupted())
    return mlir::failure();
  auto kernels = describeLaunches(module, artifact);
  if (failed(kernels))
    return mlir::failure();
  for (Entry &entry : artifact.entries)
    joinTeams(entry.body);
  batchLaunches(artifact);
  std::vector<Usage> usages = findUsages(artifact);
  artifact.modules.resize(llvm::divideCeil(kernels->size(), KernelsPerModule));
  int ptxVersion = ptxVersionFor(module, target);
  llvm::Error error = inParallel(artifact.modules.size(), [&](size_t number) {
    Unit unit(target, ptxVersion);
    for (size_t index = number; index < kernels->size(); index += artifact.modules.size()) {
      artifact.kernels[index].module = number;
      unit.add((*kernels)[index], usages[index], artifact.kernels[index]);
    }
    return unit.finish(CodeText::Assembly).moveInto(artifact.modules[number].ptx);
  });
  if (error)
    return mlir::emitError(module.getLoc(), llvm::toString(std::move(error)));
  return artifact;
}

mlir::FailureOr<std::string> print(llvm::ArrayRef<FuncOp> kernels, const Target &target,
                                   CodeText kind) {
  if (kernels.empty())
    return std::string();
  auto module = kernels.front()->getParentOfType<mlir::ModuleOp>();
  Artifact artifact;
  auto all = describeLaunches(module, artifact);
  if (failed(all))
    return mlir::failure();
  batchLaunches(artifact);
  std::vector<Usage> usages = findUsages(artifact);
  Unit unit(target, ptxVersionFor(module, target));
  for (auto [kernel, usage, info] : llvm::zip(*all, usages, artifact.kernels))
    if (llvm::is_contained(kernels, kernel))
      unit.add(kernel, usage, info);
  std::string text;
  if (llvm::Error error = unit.finish(kind).moveInto(text))
    return mlir::emitError(module.getLoc(), llvm::toString(std::move(error)));
  return text;
}

llvm::Error addCubins(Artifact &artifact) {
  llvm::ErrorOr<std::string> ptxas = llvm::sys::findProgramByName("ptxas");
  if (!ptxas)
    return llvm::Error::success();
  return inParallel(artifact.modules.size(), [&](size_t number) {
    return assemble(*ptxas, artifact.arch, artifact.modules[number]);
  });
}

} // namespace nc::ptx
