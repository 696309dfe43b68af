// Builds one LLVM function from nested loops, with symbolic indices.
#pragma once

#include "codegen/emit/Index.h"
#include "llvm/IR/IRBuilder.h"

#include <deque>
#include <map>

namespace mlir {
class Operation;
} // namespace mlir

namespace nc {

/// A value, and the outermost scope in which it is known.
struct Placed {
  llvm::Value *value = nullptr;
  Scope *scope = nullptr;
};

/// Code may be added to any scope that is still open, so a value that does not depend on a loop is
/// built outside it, and no pass has to move it there.
class Code : public llvm::IRBuilder<> {
public:
  using Body = llvm::function_ref<void(const Index &)>;
  using Values = llvm::SmallVector<llvm::Value *>;

  /// Starts the body of an empty function that returns nothing.
  Code(llvm::Function *function, int64_t lanes);
  virtual ~Code() = default;

  /// Builds in another open scope for as long as it lives.
  class At {
  public:
    At(Code &code, Scope *scope) : code(code), saved(code.scope) { code.enter(scope); }
    ~At() { code.enter(saved); }
    At(const At &) = delete;
    At &operator=(const At &) = delete;

  private:
    Code &code;
    Scope *saved;
  };

  Scope *here() const { return scope; }
  Scope *top() { return &scopes.front(); }
  llvm::Module &module() const { return *function->getParent(); }
  llvm::Value *argument(unsigned index) const { return function->getArg(index); }

  // Control flow.

  /// for (i = begin; i < end; i += step). The body turns the carried values into the next ones.
  Values loop(llvm::Value *begin, llvm::Value *end, int64_t step, const Values &initial,
              llvm::function_ref<Values(llvm::Value *, const Values &)> body);
  void loop(llvm::Value *begin, llvm::Value *end, int64_t step,
            llvm::function_ref<void(llvm::Value *)> body);
  /// The same over the positions of the bits that are set in an i64, from the lowest.
  Values forBits(llvm::Value *bits, const Values &initial,
                 llvm::function_ref<Values(llvm::Value *, const Values &)> body);
  /// Runs over [begin, end), which lies within [0, extent).
  void forRange(llvm::Value *begin, llvm::Value *end, int64_t extent, Body body);
  void forEach(int64_t extent, Body body);
  /// Runs over [0, extent) by vectors; the last may be masked.
  void forVectors(int64_t extent, Body body);
  /// The same for the part [begin, end), where both are multiples of the lanes or end is extent.
  void forVectors(llvm::Value *begin, llvm::Value *end, int64_t extent, Body body);
  void when(llvm::Value *condition, llvm::function_ref<void()> body);
  void choose(llvm::Value *condition, llvm::function_ref<void()> onTrue,
              llvm::function_ref<void()> onFalse);

  // Indices.

  /// An index for an integer in [0, max] that is known in the current scope.
  Index atom(llvm::Value *value, int64_t max, llvm::Value *mask = nullptr);
  Index probe(int64_t extent);
  /// The first `count` lanes.
  Index lane(int64_t count);
  /// Quotient and remainder of an index that is not negative.
  std::pair<Index, Index> divide(const Index &index, int64_t divisor);
  /// The index where it lies in [0, max], and elsewhere some position that does.
  virtual Index clamp(const Index &index, int64_t max);
  Scope *scopeOf(const Index &index);
  /// An i64, or a vector of them if the index varies.
  llvm::Value *valueOf(const Index &index);

  // Memory. A value is a scalar or a vector as its index says.

  virtual llvm::Value *load(llvm::Type *element, llvm::Value *base, const Index &index);
  virtual void store(llvm::Value *value, llvm::Value *base, const Index &index);
  /// `base` moved on by a number of 32-bit elements.
  llvm::Value *advance(llvm::Value *base, llvm::Value *elements);
  llvm::Value *advance(llvm::Value *base, const Index &index) {
    return advance(base, valueOf(index));
  }
  void zero(llvm::Value *base, int64_t elements);
  /// A variable on the stack.
  llvm::Value *variable(llvm::Type *type);

  // Arithmetic.

  llvm::Value *number(int64_t value) { return getInt64(value); }
  llvm::Value *plus(llvm::Value *a, int64_t b);
  llvm::Value *times(llvm::Value *a, int64_t b);
  llvm::Value *least(llvm::Value *a, llvm::Value *b);
  llvm::Value *most(llvm::Value *a, llvm::Value *b);
  /// A scalar in every lane; a vector as it is.
  llvm::Value *widen(llvm::Value *value);
  llvm::VectorType *vectorOf(llvm::Type *element) const;

  /// A pointwise op in instructions that only this target has, or null. See `Maths::apply`.
  virtual llvm::Value *native(mlir::Operation *op, llvm::ArrayRef<llvm::Value *> inputs,
                              double bound) {
    return nullptr;
  }

  /// Whether arithmetic and comparisons read and write denormal numbers as zero.
  virtual bool flushesDenormals() const { return true; }

  const int64_t lanes;
  /// `forVectors` repeats its body, and builds no loop, for up to so many.
  int64_t unrolledVectors = 0;

private:
  void enter(Scope *target);
  void nest(llvm::Instruction *anchor, llvm::Instruction *entry, llvm::function_ref<void()> body);
  /// A loop whose i64 counter starts at `first`, and goes on by `next` for as long as it `holds`.
  Values repeat(llvm::Value *first, llvm::function_ref<llvm::Value *(llvm::Value *)> holds,
                llvm::function_ref<llvm::Value *(llvm::Value *)> next, const Values &initial,
                llvm::function_ref<Values(llvm::Value *, const Values &)> body);
  Index newAtom(Atom atom);
  std::pair<Index, Index> divideAtRunTime(const Index &index, int64_t divisor);
  llvm::Value *address(llvm::Type *element, llvm::Value *base, const Index &index);

  llvm::Function *function;
  Scope *scope = nullptr;
  std::deque<Scope> scopes;
  std::deque<Atom> atoms;
  std::map<std::pair<Index, int64_t>, std::pair<Index, Index>> divisions;
  std::map<std::pair<Index, int64_t>, Index> clamps;
  Index allLanes;
};

} // namespace nc
