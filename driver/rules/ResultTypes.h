// The result types of an op that a rule builds.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// Follows from the operands and from the stored `attributes`, among them `shape`, `length` and
/// `element`. Empty where these do not say enough. Operands that do not fit each other give some
/// type, so that the op's verifier can name the fault.
llvm::SmallVector<mlir::Type> inferResultTypes(mlir::OperationName name, mlir::ValueRange operands,
                                               const mlir::NamedAttrList &attributes);

/// The attribute without which the type of such an op is unknown, if there is one.
llvm::StringRef attributeForType(mlir::OperationName name);

} // namespace nc
