// What an op is. Each op states it in its .td file, and passes ask here rather than list ops.
//
//                         MovesElements  View  Injective  Permutation
//   reshape, transpose          x         x        x           x
//   slice                       x         x        x
//   broadcast                   x         x
//   pad, concat                 x                  x
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace nc {

/// Element i of the result depends on element i of each operand alone.
template <typename Op> struct Pointwise : mlir::OpTrait::TraitBase<Op, Pointwise> {};

/// Defined by its decomposition into primitives.
template <typename Op> struct Composite : mlir::OpTrait::TraitBase<Op, Composite> {};

/// Needs a schedule of its own, so a kernel can hold only one such op.
template <typename Op> struct Anchor : mlir::OpTrait::TraitBase<Op, Anchor> {};

/// An anchor whose result is its first operand with some rows changed.
template <typename Op> struct InPlace : mlir::OpTrait::TraitBase<Op, InPlace> {};

/// Each element of the result is an operand's element or zero, and its position alone says which.
template <typename Op> struct MovesElements : mlir::OpTrait::TraitBase<Op, MovesElements> {};

/// Moves elements, and repeats none.
template <typename Op> struct Injective : mlir::OpTrait::TraitBase<Op, Injective> {};

/// A view that holds each element of its operand exactly once.
template <typename Op> struct Permutation : mlir::OpTrait::TraitBase<Op, Permutation> {};

mlir::LogicalResult verifyLimits(mlir::Operation *op);

/// Operands and results keep to the limits in Verify.h.
template <typename Op> struct WithinLimits : mlir::OpTrait::TraitBase<Op, WithinLimits> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifyLimits(op); }
};

/// What one element of an op's result costs.
enum class Cost : uint8_t {
  /// Only arithmetic on indices.
  Free,
  /// Less than a load from memory.
  Cheap,
  /// A division, a load or the like.
  Moderate,
  /// A polynomial or a hash.
  Expensive,
  /// Work on many elements.
  Aggregate,
  /// Matrix products of known size, which may read bf16. Only these count FLOPs.
  Products
};

using Shape = llvm::SmallVector<int64_t, 6>;

/// A view's element lies in its operand at `offset` plus its coordinates times `strides`.
struct StridedView {
  Shape strides;
  int64_t offset = 0;
};

constexpr int64_t NoAxis = -1;

/// One way to cut an op into independent parts: the axis along which each operand and result is
/// cut. An operand with NoAxis is read whole by every part; a result with NoAxis is their sum.
struct AxisMap {
  Shape operands;
  Shape results;
};
using CutVisitor = llvm::function_ref<void(AxisMap)>;

/// The cuts of an op whose operands have the axes of its result, or none: all but `excluded`.
void cutSharedAxes(mlir::Operation *op, int64_t excluded, CutVisitor visit);

} // namespace nc

#include "dialect/Interfaces.h.inc"

namespace nc {

// These are false for null, which is what a block's argument has for its defining op.
inline bool isPointwise(mlir::Operation *op) { return op && op->hasTrait<Pointwise>(); }
inline bool isAnchor(mlir::Operation *op) { return op && op->hasTrait<Anchor>(); }
inline bool movesElements(mlir::Operation *op) { return op && op->hasTrait<MovesElements>(); }
inline bool isView(mlir::Operation *op) { return llvm::isa_and_nonnull<ViewInterface>(op); }
inline bool isInjective(mlir::Operation *op) { return op && op->hasTrait<Injective>(); }
inline bool isPermutation(mlir::Operation *op) { return op && op->hasTrait<Permutation>(); }

/// What `value` is a view of, through any number of views.
mlir::Value stripViews(mlir::Value value);

/// An op of another dialect, such as a call, is an aggregate without FLOPs.
Cost costOf(mlir::Operation *op);
int64_t flopsOf(mlir::Operation *op);

} // namespace nc
