// The rules by which an op joins a kernel, and what they see of the kernels so far.
#pragma once

#include "passes/kernels/Groups.h"

#include <deque>

namespace nc::fusion {

/// Kernels this small cost only their launch, whatever they recompute.
constexpr int64_t Tiny = 256;
/// A kernel builds an op once for each position at which it needs the result. These limits keep its
/// code within a multiple of its ops, and so the time to compile linear in the graph.
constexpr size_t MostPositions = 8;
constexpr unsigned MostViewsInARow = 32;
constexpr unsigned MostPaths = 16;
/// Anchors that an op may move past while it keeps its operands alive.
constexpr unsigned FarthestMove = 4;

/// The elements that `op` walks.
inline int64_t workOf(mlir::Operation *op) {
  return sizeOf(llvm::isa<ReduceOp, PartialSumOp>(op) ? op->getOperand(0) : op->getResult(0));
}

/// A group that can still grow.
struct Kernel : Group {
  /// Steps and anchors after this one. A step is a kernel, a loop, a launch or an exchange.
  unsigned step = 0;
  unsigned anchorsAfter = 0;
  unsigned reductions = 0;
  unsigned concatParts = 0;
  int64_t work = 0;
  int64_t largestStored = 0;
  /// Whether all stored values have the size `work` and nothing is summed, as an epilogue needs.
  bool elementwise = true;
  /// Whether it can store nothing more.
  bool closed = false;
  PartialSumOp sum;
  llvm::SmallDenseSet<mlir::Value, 8> reads;
};

/// How the ops of the step that reads a value first reach it, and whether later steps read it.
struct Readers {
  std::optional<unsigned> step;
  /// Null if that step is a loop or the terminator.
  Kernel *kernel = nullptr;
  Access access = Access::Same;
  /// One bit for the loop over the results, and one for each reduction that needs the value.
  unsigned loops = 0;
  bool byAnchor = false;
  bool later = false;
  /// Whether a loop or the terminator needs it in memory.
  bool inMemory = false;
  unsigned paths = 0;
  /// Where the kernel needs the value, up to one more than it may; 0 is a result's own position.
  llvm::SmallVector<size_t, 2> positions;
  /// The free ops between the value and its reader.
  unsigned views = 0;

  void addPosition(size_t position);
  void add(const Readers &other);
};

/// What the walk from the end of a block has made so far.
struct State {
  explicit State(FusionOptions options) : options(options) {}

  FusionOptions options;
  /// The last to run comes first.
  std::deque<Kernel> kernels;
  llvm::DenseMap<mlir::Operation *, Readers> readers;
  unsigned steps = 0;
  unsigned anchors = 0;
};

/// An op that needs a kernel.
struct Candidate {
  mlir::Operation *op;
  const Readers &readers;
  /// Whether its result goes to memory even if it joins its first reader.
  bool stored;
  State &state;
};

/// What an op is to its kernel.
enum class Role : uint8_t {
  /// The anchor reads it.
  Prologue,
  /// Its first reader is in the kernel.
  Producer,
  /// Nothing in the kernel reads it.
  Output
};

struct Choice {
  /// Null if every rule declines.
  Kernel *kernel = nullptr;
  Role role = Role::Output;
};

/// Asks the enabled rules in order, and reports what they say.
Choice chooseKernel(const Candidate &candidate, const Rules &rules);

} // namespace nc::fusion
