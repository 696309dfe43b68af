// The running total of a reduction.
#pragma once

#include "codegen/emit/Maths.h"

namespace nc {

/// A running f32 sum drifts by about 1e-8 of itself for each term, so longer ones are kept in f64.
/// That costs a conversion for each term, and leaves one rounding at any length. NumPy's running
/// sums have as many terms as this.
constexpr int64_t LongestF32Sum = 16;

/// A variable that starts at the neutral element in the current scope.
class Accumulator {
public:
  /// `type` is that of a term, a scalar or a vector. `terms` bounds how often `add` runs.
  Accumulator(Code &code, Reduction kind, llvm::Type *type, int64_t terms);

  /// The type in which a sum of so many terms of `type` is kept.
  static llvm::Type *typeOfSum(llvm::Type *type, int64_t terms);

  llvm::Value *neutral() const;
  llvm::Value *merge(llvm::Value *a, llvm::Value *b) const;
  /// A scalar term goes to every lane.
  void add(llvm::Value *term);
  llvm::Value *total() const;

private:
  Code &code;
  Reduction kind;
  llvm::Type *type;
  llvm::Type *kept;
  llvm::Value *variable;
};

} // namespace nc
