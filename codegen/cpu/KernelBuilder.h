// What every CPU schedule builds with.
#pragma once

#include "codegen/cpu/Schedules.h"
#include "codegen/emit/Emitter.h"
#include "runtime/format/Artifact.h"

namespace nc::cpu {

/// Rounds to bf16 with the processor's instruction, if there is one.
class CpuCode final : public Code {
public:
  CpuCode(llvm::Function *function, const Target &target)
      : Code(function, target.lanes), target(target) {}
  llvm::Value *native(mlir::Operation *op, llvm::ArrayRef<llvm::Value *> inputs,
                      double bound) override;

private:
  const Target &target;
};

/// The function that runs one task of one phase.
class Phase {
public:
  Phase(llvm::Module &module, const llvm::Twine &symbol, mlir::func::FuncOp kernel,
        const Target &target, int64_t tasks);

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

  CpuCode code;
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
  llvm::Module &module;
  Kernel &info;

  void phase(int64_t tasks, llvm::function_ref<void(Phase &)> body);
};

/// Declares a function that returns nothing, with the attributes that the target needs.
llvm::Function *createFunction(llvm::Module &module, const Target &target, const llvm::Twine &name,
                               llvm::ArrayRef<llvm::Type *> parameters);

} // namespace nc::cpu
