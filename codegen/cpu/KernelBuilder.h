// What every CPU schedule builds with, and the schedules themselves.
#pragma once

#include "codegen/cpu/Target.h"
#include "codegen/emit/Emitter.h"
#include "runtime/format/Artifact.h"

namespace nc::cpu {

/// The function that runs one task of one phase.
class Phase {
public:
  Phase(llvm::Function *function, mlir::func::FuncOp kernel, int64_t lanes, int64_t tasks);

  /// Reads the kernel's values from here on; `more` holds some that are already computed.
  Emitter elements(const Emitter::Bindings &more = Emitter::Bindings());
  /// Memory of the calling thread for so many 32-bit elements.
  llvm::Value *scratch(int64_t count);
  llvm::Value *workspace() const { return code.argument(3); }
  /// The arguments with the size and layout of `values` that they are computed from.
  Code::Values buffersOf(mlir::ValueRange values);
  /// Computes the results that `which` numbers at one index, and only then stores them, so that
  /// they may overwrite arguments.
  void storeResults(Emitter &elements, llvm::ArrayRef<unsigned> which, const Index &index);

  Code code;
  Index task;
  Emitter::Bindings arguments;
  /// What the kernel returns, and where each goes.
  llvm::SmallVector<mlir::Value> results;
  Code::Values outputs;
  int64_t scratchBytes = 0;
};

struct KernelBuilder {
  mlir::func::FuncOp kernel;
  const Target &target;
  /// The threads that will share each launch.
  int64_t threads;
  llvm::Module &module;
  Kernel &info;

  void phase(int64_t tasks, llvm::function_ref<void(Phase &)> body);
};

/// Declares a function that returns nothing, with the attributes that the target needs.
llvm::Function *createFunction(llvm::Module &module, const Target &target, const llvm::Twine &name,
                               llvm::ArrayRef<llvm::Type *> parameters);

void buildMap(KernelBuilder &builder);
void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op);
void buildMatmul(KernelBuilder &builder, MatmulOp op);
void buildPack(KernelBuilder &builder, PackOp op);
void buildAttention(KernelBuilder &builder, AttentionOp op);
void buildAttentionGrad(KernelBuilder &builder, AttentionGradOp op);

/// Picks the schedule for the kernel's anchor.
void buildKernel(KernelBuilder &builder);

} // namespace nc::cpu
