// Attributes as a rule writes them, and as an op stores them.
//
//   written                 stored
//   kind = @sum             0 : i32
//   axis = -1               2, for a tensor of three axes
//   order = [-1, -2]        array<i64: 0, 2, 1>
//   eps = 1.0e-6            1.0e-6 : f32
//   shape, length, element  nothing: these are parts of the result's type
//   attributes              all that the op stores, as a dictionary
#pragma once

#include "dialect/Ops.h"

namespace nc {

constexpr llvm::StringLiteral AllAttributes = "attributes";

std::optional<double> numberOf(mlir::Attribute attribute);
std::optional<int64_t> integerOf(mlir::Attribute attribute);
/// Of a list of integers, or of one.
std::optional<Shape> sizesOf(mlir::Attribute attribute);

/// MLIR reads `@sum` as a symbol, `"sum"` as a string and `bf16` as a type. Each gives its word.
std::string wordOf(mlir::Attribute attribute);

/// Compares numbers and lists by their values, whatever their types.
bool sameAttribute(mlir::Attribute a, mlir::Attribute b);

/// What `op` stores for `written`, where axes count in a tensor of `rank`. Throws nc::Error for a
/// name that an enum lacks. What else does not fit is left to the op's verifier.
mlir::Attribute storedForm(mlir::OperationName op, llvm::StringRef name, mlir::Attribute written,
                           int64_t rank);

/// Whether `name` stands for a part of the result's type.
bool describesResult(llvm::StringRef name);

/// Whether the op's attributes count the axes of its result, and not of its first operand.
bool countsResultAxes(mlir::OperationName op);

/// Null if the op has none of that name.
mlir::Attribute attributeOf(mlir::Operation *op, llvm::StringRef name);

bool hasAttribute(mlir::Operation *op, llvm::StringRef name, mlir::Attribute written);

} // namespace nc
