// The values of a graph as it grows, and the random choices among them.
#pragma once

#include "dialect/ir/Build.h"

#include <random>

namespace nc {

class Pool {
public:
  using Value = mlir::Value;
  using Sizes = llvm::ArrayRef<int64_t>;

  /// New arguments go to `body`, which `build` appends to.
  Pool(Build &build, mlir::Block &body, uint64_t seed);

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  }
  bool chance(int percent) { return between(1, 100) <= percent; }
  /// Whether to take a kind of step that has a file of its own. Seeds below 4,096, which tests name
  /// for the faults that their graphs once showed, never do, and so keep those graphs.
  bool drawsExtra(int percent) { return hasExtras && chance(percent); }
  template <typename T> T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  /// Often 1, or next to a vector's or a tile's width.
  int64_t size(int64_t limit);
  /// How many times larger than `elements` a tensor may be.
  int64_t room(int64_t elements) const { return std::max<int64_t>(maxElements / elements, 1); }
  /// A shape that starts with the batch, if the graph has one.
  Shape shape(int64_t rank);
  /// One of `count` axes. In a graph with a batch it is seldom the first.
  int64_t axis(int64_t count);

  void add(Value value) { values.push_back(value); }
  /// Adds an argument. `attributes` are those that it will have on the entry.
  Value argument(Sizes shape, mlir::Type element, mlir::NamedAttrList attributes = {});
  Value parameter(Sizes shape);
  /// Integers, most of them from 0 to below `count`.
  Value indices(Sizes shape, int64_t count);

  /// A value with at least `minRank` axes, most likely a recent one.
  Value pick(mlir::Type element, int64_t minRank = 0);
  Value pickAny(int64_t minRank = 0);
  /// A value of exactly this type: an earlier one, a view of one, a constant or an argument.
  Value obtain(Sizes shape, mlir::Type element);
  Value like(Value x) { return obtain(shapeOf(x), typeOf(x).getElementType()); }

  const mlir::Type f32, i32, i1;
  llvm::SmallVector<Value> values;
  llvm::SmallVector<mlir::NamedAttrList> argumentAttributes;

private:
  Value find(llvm::function_ref<bool(Value)> fits);
  Value constant(Sizes shape, mlir::Type element);
  Value repeated(Sizes shape, mlir::Type element);

  Build &b;
  mlir::Block &body;
  std::mt19937_64 engine;
  bool hasExtras;
  int64_t maxElements;
  /// The size of the batch axis, or 0 for none.
  int64_t batch;
};

} // namespace nc
