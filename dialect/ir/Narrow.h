// The element types that only serve for storing, and what is asked about them.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// One of the two formats of 8 bits: a sign, an exponent and a mantissa.
struct Fp8Format {
  /// As PTX spells it.
  llvm::StringLiteral name;
  int mantissaBits;
  /// Of the smallest normal number.
  int leastExponent;
  double largest;
};

inline constexpr Fp8Format E4m3{"e4m3", 3, -6, 448};
inline constexpr Fp8Format E5m2{"e5m2", 2, -14, 57344};

/// Null for any other type.
inline const Fp8Format *fp8FormatOf(mlir::Type element) {
  if (llvm::isa<mlir::Float8E4M3FNType>(element))
    return &E4m3;
  return llvm::isa<mlir::Float8E5M2Type>(element) ? &E5m2 : nullptr;
}
inline const Fp8Format *fp8FormatOf(mlir::Value value) {
  return fp8FormatOf(typeOf(value).getElementType());
}

/// Whether the type is bf16 or FP8.
inline bool isNarrow(mlir::Type element) { return element.isBF16() || fp8FormatOf(element); }

/// The tensor of bf16 or FP8 that `value` converts to f32, or null.
inline mlir::Value widenedBy(mlir::Value value) {
  auto convert = value.getDefiningOp<ConvertOp>();
  if (convert && isNarrow(typeOf(convert.getInput()).getElementType()))
    return convert.getInput();
  return nullptr;
}

/// Whether `op` is the largest absolute value of a whole tensor that is not tiny. No order of its
/// terms changes that, so any schedule can collect it on the side.
inline bool isLargestMagnitude(mlir::Operation *op) {
  auto reduce = llvm::dyn_cast_or_null<ReduceOp>(op);
  return reduce && reduce.getKind() == Reduction::Max && sizeOf(reduce) == 1 &&
         typeOf(reduce).getElementType().isF32() && sizeOf(reduce.getInput()) > 256 &&
         reduce.getInput().getDefiningOp<AbsOp>();
}

/// The matrix of FP8 whose transpose `value` holds in the same format, or null.
inline mlir::Value transposedFp8(mlir::Value value) {
  auto convert = value.getDefiningOp<ConvertOp>();
  if (!convert || !fp8FormatOf(value) || rankOf(value) != 2)
    return nullptr;
  auto transpose = convert.getInput().getDefiningOp<TransposeOp>();
  if (!transpose || transpose.getOrder()[0] != 1)
    return nullptr;
  mlir::Value matrix = widenedBy(transpose.getInput());
  return matrix && fp8FormatOf(matrix) == fp8FormatOf(value) ? matrix : nullptr;
}

} // namespace nc
