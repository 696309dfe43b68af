// The pointwise ops as LLVM instructions, on scalars and on vectors alike. Nothing calls a library.
#pragma once

#include "codegen/emit/Code.h"
#include "codegen/emit/Polynomial.h"
#include "dialect/analysis/Bounds.h"

#include <cmath>

namespace nc {

class Maths {
public:
  using Value = llvm::Value;

  explicit Maths(Code &code) : code(code) {}

  llvm::Type *elementType(mlir::Value tensor);
  Value *constant(mlir::Value tensor, double number);

  /// The values that `apply` takes for a pointwise op. A sum takes the factors of a product that
  /// nothing else uses, and rounds once. Deciding that here, not in LLVM, gives a value the same
  /// bits wherever it is recomputed.
  static llvm::SmallVector<mlir::Value, 3> inputsOf(mlir::Operation *op);

  /// Whether `op` is a step of a composite, such as a softmax or a softcap. Its result then meets
  /// numbers near 1, beside which a denormal or the last digits of a tiny number do not count.
  static bool servesComposite(mlir::Operation *op);

  /// `bound` limits the size of the first input, and may allow a shorter polynomial.
  Value *apply(mlir::Operation *op, llvm::ArrayRef<Value *> inputs, double bound = INFINITY);

  /// Gives 0 below about 1.6e-38, as suits a softmax.
  Value *exp(Value *x, double bound = INFINITY);
  /// For any number but a denormal.
  Value *log(Value *x);
  Value *evaluate(const Polynomial &polynomial, Value *x);
  Value *fma(Value *a, Value *b, Value *c);
  /// The larger one, or NaN if either is.
  Value *max(Value *a, Value *b);
  /// The bits of `x` rounded to bf16, in the upper half of an i32.
  Value *roundToBf16(Value *x);
  Value *random(Value *seed, Value *stream, Value *position);
  /// A floating-point or integer constant of the type of `x`.
  static Value *like(Value *x, double number);

private:
  Value *applyToIntegers(mlir::Operation *op, llvm::ArrayRef<Value *> inputs);
  Value *compare(Predicate predicate, Value *a, Value *b);
  Value *convert(Value *x, llvm::Type *element);
  Value *bitsOf(Value *x);

  // Elementary.cpp has the rest, and `exp` and `log`.

  Value *limit(Value *x, double low, double high);
  Value *magnitudeBits(Value *x);
  Value *isBelowNormal(Value *x);
  Value *scaleUpDenormal(Value *x);
  Value *raiseDenormal(Value *x);
  Value *denormalOf(Value *steps);
  Value *identityNearZero(Value *x, Value *elsewhere);
  std::pair<Value *, Value *> splitExponent(Value *x, Value *bias);
  std::pair<Value *, Value *> splitMantissa(Value *x);
  Value *logOfEnds(Value *x, Value *elsewhere);
  std::pair<Value *, Value *> splitAngle(Value *x, double bound);
  Value *logOfAny(Value *x);
  Value *expToDenormals(Value *x);
  Value *sigmoid(Value *x);
  Value *tanh(Value *x, double bound);
  Value *sqrt(Value *x);
  Value *sine(Value *x, int quarterTurns, double bound);
  Value *erf(Value *x);
  Value *powOfMagnitude(Value *size, Value *y);
  Value *pow(Value *x, Value *y);

  Code &code;
};

} // namespace nc
