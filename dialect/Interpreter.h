// The reference interpreter: every op of every stage of the pipeline, in f64.
#pragma once

#include "dialect/Ops.h"

#include <vector>

namespace nc {

/// A tensor's elements in row-major order. Integers and truth values are held exactly.
using Elements = std::vector<double>;

/// Runs a verified function, and returns its results.
std::vector<Elements> interpret(mlir::func::FuncOp function, std::vector<Elements> arguments);

/// Runs a block that uses no value from outside, and returns the operands of its terminator.
std::vector<Elements> interpret(mlir::Block &block, std::vector<Elements> arguments);

} // namespace nc
