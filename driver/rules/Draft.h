// The ops that one rewrite builds, kept apart from the module until all of them are known to fit.
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// Every method throws an nc::Error that says what the rule did wrong.
class Draft {
public:
  explicit Draft(mlir::Location loc);

  /// Builds and verifies an op. Without `types` they are inferred, or else taken from the op that
  /// it `replaces`. A last operand of rank 0 becomes the region of an attention or a loss.
  mlir::Operation *create(mlir::OperationName name, mlir::ValueRange operands,
                          llvm::ArrayRef<mlir::NamedAttribute> attributes, mlir::TypeRange types,
                          mlir::Operation *replaces);

  mlir::Value splat(mlir::Value like, double number);

  /// What the region of `op`, an attention or a loss, makes of `dot`.
  mlir::Value applyRegion(mlir::Operation *op, mlir::Value dot);

  /// The arguments of a score function: the dot product, the head and the two positions.
  mlir::Value scoreArgument(unsigned index) { return block().getArgument(index); }

  mlir::Block &block() { return region.front(); }

private:
  /// Fills `body` with the ops that lead from its arguments to `result`.
  void outline(mlir::Region &body, unsigned arguments, mlir::Value result);

  mlir::Region region;
  mlir::OpBuilder builder;
  Build build;
};

/// The number in all elements of `value`, which may be a constant behind broadcasts.
std::optional<double> constantOf(mlir::Value value);

} // namespace nc
