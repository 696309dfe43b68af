// Computes one element, or one vector of elements, of any value in a kernel.
#pragma once

#include "codegen/emit/Maths.h"

namespace nc {

/// Follows a value back to the kernel's arguments: views change the index, pointwise ops become
/// instructions, and a reduction becomes a loop. Indices count elements in row-major order. Each
/// element is built once, in the outermost scope that its inputs allow, so a row's norm is computed
/// before the loop over the row.
class Emitter {
public:
  /// Memory that holds a value: element i is at base[place(i)].
  struct Binding {
    llvm::Value *base = nullptr;
    std::function<Index(const Index &)> place;
  };
  using Bindings = llvm::DenseMap<mlir::Value, Binding>;

  /// Lets a schedule compute some values its own way; it gives null for the others. It is called in
  /// the outermost scope that knows the index.
  using Supplier = std::function<llvm::Value *(Emitter &, mlir::Value, const Index &)>;

  /// Nothing is built outside the current scope, or before this point.
  Emitter(Code &code, Bindings bindings, Supplier supplier = nullptr)
      : code(code), maths(code), floor(code.here()), bindings(std::move(bindings)),
        supplier(std::move(supplier)) {}

  llvm::Value *get(mlir::Value value, const Index &index) { return find(value, index).value; }

  /// Follows views that only move elements. Gives the value under them and the index there.
  std::pair<mlir::Value, Index> resolve(mlir::Value value, Index index);

  /// Runs over `extent` elements of `roots`, values of one size, from a multiple of `extent` on.
  /// The loops follow the axes that the roots' views and reductions work along.
  void forElements(llvm::ArrayRef<mlir::Value> roots, int64_t extent, Code::Body body);

  /// How the elements of values of one size are best walked.
  struct Walk {
    /// Lengths at which some view starts over, in increasing order.
    llvm::SmallVector<int64_t> periods;
    /// (length, position): where a last axis of that length changes its source.
    llvm::SmallVector<std::pair<int64_t, int64_t>> seams;
    /// The longest run of elements that share one reduction.
    int64_t sharedRun = 1;
    /// Whether each element sums a long run, so that the vectors belong inside it.
    bool scalar = false;
  };
  static Walk walkOf(llvm::ArrayRef<mlir::Value> roots);

private:
  /// An index cut at one axis: (outer * size + along) * stride + inner.
  struct Cut {
    Index outer, along, inner;
    int64_t stride;
    Index join(const Index &position, int64_t size) const {
      return (outer * size + position) * stride + inner;
    }
  };
  Cut cut(mlir::Value value, int64_t axis, const Index &index);

  Placed find(mlir::Value value, const Index &index);
  Placed build(mlir::Operation *op, const Index &index);
  Placed combine(llvm::ArrayRef<Placed> inputs,
                 llvm::function_ref<llvm::Value *(llvm::ArrayRef<llvm::Value *>)> make);
  Placed place(const Index &index) { return {code.valueOf(index), code.scopeOf(index)}; }
  Placed select(Placed condition, Placed a, Placed b);
  Placed isBelow(const Index &index, int64_t limit);
  Index clampedAtom(Placed integer, int64_t max, llvm::Value *mask);
  Index viewed(mlir::Operation *op, const Index &index);
  Placed join(mlir::Operation *op, int64_t axis, const Index &index);
  Placed update(UpdateOp op, const Index &index);
  Placed unpack(UnpackOp op, const Index &index);
  Placed roundRows(mlir::Operation *op, const Index &index);
  Placed reduce(ReduceOp op, const Index &index);
  Placed partialSum(PartialSumOp op, const Index &index);
  /// About how often `forElements` runs its body.
  int64_t vectorsIn(mlir::Value root, int64_t extent) const;
  void forNest(const Walk &walk, llvm::ArrayRef<int64_t> periods, int64_t extent,
               const Index &start, Code::Body body);

  Code &code;
  Maths maths;
  Scope *floor;
  Bindings bindings;
  Supplier supplier;
  llvm::DenseMap<mlir::Value, std::map<Index, Placed>> known;
};

/// The step of `nc.round_rows`, from the largest size in the row.
llvm::Value *stepOfRow(Code &code, llvm::Value *largest);

} // namespace nc
