// The nc dialect and its ops.
#pragma once

#include "dialect/ir/Traits.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialect/Dialect.h.inc"
#include "dialect/Enums.h.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.h.inc"

namespace nc {

inline mlir::RankedTensorType typeOf(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return typeOf(value).getShape(); }
inline int64_t rankOf(mlir::Value value) { return typeOf(value).getRank(); }
inline int64_t product(llvm::ArrayRef<int64_t> sizes) { return llvm::product_of(sizes); }
inline int64_t sizeOf(mlir::Value value) { return product(shapeOf(value)); }
inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

/// In elements, for row-major order.
Shape stridesOf(llvm::ArrayRef<int64_t> shape);

/// The bytes that a value takes in memory, where an i1 takes one.
inline int64_t bytesOf(mlir::Value value) {
  return sizeOf(value) * ceilDiv(typeOf(value).getElementTypeBitWidth(), 8);
}

/// The one number that a constant holds in all its elements, if `value` is such a constant.
std::optional<double> splatValue(mlir::Value value);

} // namespace nc
