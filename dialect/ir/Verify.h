// The limits of a module, and the rules that no single op can check.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// The newest `nc.version` that this build reads.
constexpr int64_t ModuleVersion = 1;

constexpr int64_t MaxRank = 8;
/// With this and MaxInlinedOps, the bytes of all values together fit in 63 bits.
constexpr int64_t MaxElements = int64_t{1} << 40;
/// Of an entry, once its calls are inlined.
constexpr int64_t MaxInlinedOps = int64_t{1} << 20;
constexpr int64_t MaxCallDepth = 64;
constexpr int64_t MaxLoopDepth = 8;
/// Of each value in an `nc.table`, which the compiler holds in memory.
constexpr int64_t MaxTableElements = int64_t{1} << 27;
/// Of attention's lengths and offset, so that differences of positions fit in an i32.
constexpr int64_t MaxPosition = int64_t{1} << 29;

/// What ncc asks of tensors, if `type` fails it.
std::optional<std::string> brokenLimit(mlir::RankedTensorType type);

/// Checks a module that MLIR's verifier has accepted, at any stage of the pipeline: it holds only
/// functions of `func` and `nc` ops, each with one block; calls do not recurse, and keep to the
/// limits; and entries take and give tensors of f32, i32 or i1.
mlir::LogicalResult verifyModel(mlir::ModuleOp module);

/// The `nc.name` of an entry's argument or result, or its default.
std::string argumentName(mlir::func::FuncOp entry, unsigned index);
std::string resultName(mlir::func::FuncOp entry, unsigned index);

} // namespace nc
