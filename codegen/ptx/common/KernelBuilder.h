// What every GPU schedule builds with. A kernel becomes one or more phases, each a PTX entry that
// takes the addresses of the kernel's arguments, its results, and a workspace.
//
// One walk both decides a kernel's schedule and builds it. nc-schedule takes that walk with no
// module to build in, and then the bodies of the phases are skipped: they must decide nothing.
#pragma once

#include "codegen/Choices.h"
#include "codegen/emit/Emitter.h"
#include "codegen/ptx/common/GpuCode.h"
#include "codegen/ptx/common/Usage.h"
#include "llvm/ADT/StringMap.h"

namespace nc::ptx {

class Phase;
class Team;

/// A place in global memory.
struct Memory {
  /// Which pointer of a launch: the arguments, the results, and then the workspace.
  unsigned pointer = 0;
  int64_t offset = 0;
};

/// Values of a kernel that are already computed, and how to get an element of each.
using Known = llvm::DenseMap<mlir::Value, std::function<llvm::Value *(Phase &, const Index &)>>;

/// A value of a kernel, and where it goes.
struct Store {
  mlir::Value value;
  Memory to;
  /// Whether only the largest element goes there. None is negative.
  bool onlyLargest = false;
};

class KernelBuilder {
public:
  /// Builds nothing until it is given a `module`.
  KernelBuilder(mlir::func::FuncOp kernel, const Target &target, const Usage &usage,
                Choices &choices, llvm::LLVMContext &context, Kernel &info);

  /// `Choices::require`, after whose failure no more is built.
  bool require(bool holds, const llvm::Twine &rule);
  /// `user` says what takes so many bytes of a block's shared memory.
  void requireShared(int64_t bytes, const llvm::Twine &user);
  /// For a setting that several phases may have: "threads", then "threads_2" and so on.
  std::string numbered(llvm::StringRef key);
  /// States `threads` for a phase that has work for so many, in blocks that share nothing.
  int64_t decideThreads(int64_t work, int64_t usual);

  /// Adds a phase, which starts once the one before it has ended.
  void phase(int64_t blocks, int64_t threads, llvm::function_ref<void(Phase &)> body,
             llvm::ArrayRef<TensorMap> maps = {});

  /// A part of the workspace, which lasts for one launch.
  Memory allocate(int64_t bytes);
  int64_t alignmentOf(Memory memory) const;
  /// Notes that `value` will lie in this memory, for the phases that follow.
  void remember(mlir::Value value, Memory memory);
  /// Where to write a result of the anchor: the kernel's result if it is one, or the workspace.
  Memory placeFor(mlir::Value value);
  /// Adds phases for whichever of the kernel's results are still pending.
  void finish();

  mlir::func::FuncOp kernel;
  const Target &target;
  const Usage &usage;
  Choices &choices;
  llvm::LLVMContext &context;
  llvm::Module *module = nullptr;
  Kernel &info;
  /// The kernel's results that no phase writes yet.
  llvm::SmallVector<Store> pending;
  Known known;
  /// Why the kernel cannot run, if it cannot.
  std::string refusal;

private:
  unsigned workspace;
  llvm::StringMap<int> keyUses;
};

class Phase {
public:
  Phase(KernelBuilder &builder, llvm::Function *function, int64_t blocks, int64_t threads);

  llvm::Value *pointer(Memory memory);
  /// The address of one of the phase's tensor maps.
  llvm::Value *tensorMap(size_t number);
  /// Reads the kernel's values from here on. A team shares the reductions that it can.
  Emitter elements(Team *team = nullptr);
  /// The address of so many new bytes of shared memory; a multiple of 128.
  Int shared(int64_t bytes);
  /// Computes all values at all indices before it stores any, so that the loads overlap, and a
  /// result may overwrite an argument.
  void storeAll(Emitter &elements, llvm::ArrayRef<Store> stores, llvm::ArrayRef<Index> indices);
  /// Runs `body` on the first `count` of the grid's groups of `width` threads.
  void forGroups(int64_t count, int64_t width, Code::Body body);

  KernelBuilder &builder;
  GpuCode code;
  const int64_t blocks, threads;
  Index block;
  Int thread, warp, lane;
  Known known;
  int64_t sharedBytes = 0;
  size_t tensorMaps = 0;
  /// So many of the first threads reach the end of the phase; the others exit before.
  int64_t lastingThreads;
  struct Maximum {
    Memory to;
    llvm::Value *variable;
    Memory parts;
  };
  /// For Maxima.h.
  llvm::SmallVector<Maximum, 1> maxima;

private:
  Code::Values pointers;
};

} // namespace nc::ptx
