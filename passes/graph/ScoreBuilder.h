// Copies what a graph does to its dot products into the region of an attention.
#pragma once

#include "dialect/ir/Attention.h"
#include "passes/graph/Raise.h"

namespace nc {

/// Reads a term's elements as `[batch, heads, queries, keys]`.
struct ScoreAxes {
  /// Empty if the layout's digits cut across the axis.
  std::optional<Layout> digitsOf(const Layout &layout, ScoreAxis axis) const;
  bool varies(const Layout &layout, ScoreAxis axis) const;
  /// Whether it may differ for each pair of a query and a key, so that its size is quadratic.
  bool isPairwise(const Layout &layout) const;
  /// The layout and the shape without the axes that it only repeats along.
  std::pair<Layout, Shape> narrowed(const Layout &layout) const;
  /// Builds a term that does not vary with the key, as `[batch, heads, queries]`.
  mlir::Value buildRows(Build &build, const Term &term) const;

  Shape sizes;
};

/// What is quadratic in the length goes into the region, down to the tensors that it is made from.
/// Those are captured, and so is whatever the region cannot compute.
class ScoreBuilder {
public:
  using Maker = std::function<mlir::Value(Build &)>;

  ScoreBuilder(mlir::Location loc, const ScoreAxes &axes);

  mlir::Value copy(const Term &term) { return function.copy(term); }
  /// From here on, `term` is copied as `scalar`.
  void substitute(const Term &term, mlir::Value scalar) { substitutes.emplace_back(term, scalar); }
  /// Gives the region's argument. Nothing is added to the graph before `buildCaptures`.
  mlir::Value capture(mlir::Type element, llvm::ArrayRef<int64_t> shape, Maker make);
  llvm::SmallVector<mlir::Value> buildCaptures(Build &build) const;

  ScoreAxes axes;
  /// The matmuls whose sum is the dot product.
  llvm::SmallVector<MatmulOp, 1> dots;
  /// Whether the position in the batch, or a short list along it, is read.
  bool tellsRowsApart = false;
  /// How many random numbers and quadratic captures the region has.
  int pairwiseInputs = 0;
  ScalarCopy function;

private:
  mlir::Value shortcut(const Term &term);
  mlir::Value leaf(const Term &term);
  bool isPositional(const Term &term, int &steps) const;
  bool isListed(const Term &term) const;
  bool isDot(const Term &term) const;
  std::optional<Layout> layoutOfIota(const Term &term) const;
  mlir::Value captureElements(const Term &term);
  mlir::Value lookUp(const Term &term, mlir::Value table, int64_t axis, const Term &ids);
  mlir::Value random(RandomOp op, const Layout &layout);
  mlir::Value pickFromList(ConstantOp constant, const Layout &layout);
  bool isIndexable(const Layout &layout) const;
  mlir::Value indexOf(const Layout &layout);
  mlir::Value positionAlong(ScoreAxis axis);

  llvm::SmallVector<Maker> captures;
  llvm::SmallVector<std::pair<Term, mlir::Value>, 1> substitutes;
  mlir::Value batchPosition;
};

/// Where an op looks up a function of `p - j`, as T5's buckets are, does that once for each
/// distance. Neighbouring queries then read neighbouring elements. The op must have no offset yet.
void lookUpByDistance(AttentionOp op);

} // namespace nc
