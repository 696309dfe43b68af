// The CPU's schedules. Each function here states a kernel's decisions, and builds nothing; the
// generator that it returns builds what was decided, and decides nothing.
#pragma once

#include "codegen/Choices.h"
#include "codegen/cpu/Target.h"
#include "dialect/ir/Decoding.h"

namespace nc::cpu {

struct KernelBuilder;

/// A kernel, and where it will run.
struct Site {
  mlir::func::FuncOp kernel;
  const Target &target;
  /// The threads that will share each launch. They sway picks, but never what is valid.
  int64_t threads;
};

using Generator = std::function<void(KernelBuilder &)>;

/// Finds the sites of a module's kernels.
class Sites {
public:
  Sites(mlir::ModuleOp module, const Target &target);
  Site of(mlir::func::FuncOp kernel) const {
    return {kernel, target, threads.lookup_or(kernel.getNameAttr(), 1)};
  }

private:
  void countThreads(mlir::Block &block, int64_t available);

  const Target &target;
  llvm::DenseMap<mlir::StringAttr, int64_t> threads;
};

/// `target` must outlive the result.
Scheduler schedulerFor(mlir::ModuleOp module, const Target &target);

/// Goes by the kernel's anchor to one of the functions below.
Generator scheduleKernel(const Site &site, Choices &choices);

Generator scheduleMap(const Site &site, Choices &choices);
Generator scheduleScatterAdd(const Site &site, ScatterAddOp op, Choices &choices);
/// For the anchors of emit/Lines.h.
Generator scheduleLines(const Site &site, mlir::Operation *op, Choices &choices);
Generator scheduleMatmul(const Site &site, MatmulOp op, Choices &choices);
Generator schedulePack(const Site &site, PackOp op, Choices &choices);
Generator scheduleAttention(const Site &site, AttentionOp op, Choices &choices);
Generator scheduleAttentionGrad(const Site &site, AttentionGradOp op, Choices &choices);
Generator scheduleCacheWrite(CacheWriteOp op, Choices &choices);
Generator scheduleCachedAttention(const Site &site, CachedAttentionOp op, Choices &choices);

/// The multiples of `step`, up to the first that covers `extent`.
inline Domain blocksOf(int64_t extent, int64_t step) {
  return Domain::multiples(step, roundUp(extent, step));
}

/// Records the reason for a pick, and returns the pick.
template <typename T, typename... Figures>
T picked(Choices &choices, T value, const char *reason, Figures... figures) {
  choices.because(llvm::formatv(reason, figures...));
  return value;
}

/// Such as "1 task" or "4 tasks".
inline std::string counted(int64_t count, llvm::StringRef noun) {
  return llvm::formatv("{0} {1}{2}", count, noun, count == 1 ? "" : "s");
}

} // namespace nc::cpu
