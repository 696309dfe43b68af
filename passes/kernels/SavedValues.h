// Which forward values the backward pass keeps, and which it computes again.
//
// Calls are inlined by now, so layers are found from the graph. A cut is a place between two
// forward ops where few bytes are alive, as only the residual stream is between two blocks:
//
//   forward    a1 a2 a3 | b1 b2 b3 | c1 c2 c3           what crosses a cut is always kept
//   backward   c3' c2' c1'   b1 b2  b3' b2' b1'   a1 a2  a3' a2' a1'
//
// Any other value may be dropped. It is then computed once more, just before its first backward
// use, so only one layer's values exist at a time and no op runs more than twice.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// An op of the backward pass, or a loop that holds one.
bool isBackwardStep(mlir::Operation *op);

class SavedValues {
public:
  explicit SavedValues(mlir::Block &block);

  /// The backward steps and the ops that they depend on, in order.
  llvm::ArrayRef<mlir::Operation *> ops() const { return pass; }
  /// Of the values that the backward pass reads, and that could be computed again.
  int64_t savedBytes() const { return savedBefore.back(); }

  /// To be called before `choose`.
  void findLayers();

  struct Choice {
    llvm::DenseSet<mlir::Value> dropped;
    /// Those of them that the backward pass reads, in order.
    llvm::SmallVector<mlir::Value> saved;
  };
  /// Keeps what crosses the cuts, and up to `room` bytes of what is dearest to compute again.
  Choice choose(int64_t room) const;
  size_t layers() const { return cuts.size() + 1; }

private:
  /// A forward value that takes memory of its own. Positions count the ops of `pass`.
  struct Item {
    mlir::Value value;
    int64_t position = 0;
    int64_t lastForwardUse = 0;
    bool saved = false;
    /// Whether it stays in memory in any case.
    bool pinned = false;
    /// About the FLOPs that keeping it spares.
    double cost = 0;
  };
  /// Saved values that are of use only together, as attention's two results are.
  struct Unit {
    llvm::SmallVector<size_t, 2> items;
    int64_t bytes = 0;
    double cost = 0;
  };
  using Cuts = llvm::SmallVector<int64_t>;

  void findPass(mlir::Block &block);
  void findItems(mlir::Block &block);
  void findCosts();
  Cuts cutEvery(int64_t bytes) const;
  static bool crosses(const Item &item, const Cuts &cuts);
  int64_t peakWith(const Cuts &cuts) const;
  void rankUnits();
  bool mayDrop(const Item &item) const;

  llvm::SmallVector<mlir::Operation *> pass;
  std::vector<Item> items;
  /// The item of a value, or of what it is a view of.
  llvm::DenseMap<mlir::Value, size_t> itemOf;
  /// For the place before each op and the end: bytes alive, bytes saved so far, and FLOPs so far.
  std::vector<int64_t> liveBefore, savedBefore, flopsBefore;
  Cuts cuts;
  /// The dearest for its bytes comes first.
  std::vector<Unit> units;
};

/// Makes the backward steps of `block` read copies of the dropped values.
void computeAgain(mlir::Block &block, const llvm::DenseSet<mlir::Value> &dropped);

} // namespace nc
