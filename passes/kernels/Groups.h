// Decides which ops of a block share a kernel.
#pragma once

#include "dialect/Ops.h"
#include "passes/Rules.h"

namespace nc {

/// The most parts that one concat of a kernel joins.
constexpr unsigned MostParts = 16;

/// The ops of one future kernel, which runs where the last of them stands.
struct Group {
  /// In program order once grouping is done.
  llvm::SmallVector<mlir::Operation *> ops;
  mlir::Operation *anchor = nullptr;
};

/// Whether `op` does no work of its own, so that a kernel can hold a copy of it.
bool isFree(mlir::Operation *op);

/// Whether a kernel needs each element of `value` only for results of the same row.
bool isReadInRows(mlir::Value value);

/// The groups in program order. `block` holds only primitives, attention, tables, loops and
/// launches. An op that no group owns is free, or stands for memory that launches read.
/// `prologues` lets cheap ops join a matmul that reads them. `extras` is for a GPU, where a kernel
/// can also give a value's largest magnitude, its transpose in FP8, or attention's results in bf16.
std::vector<Group> groupOps(mlir::Block &block, const Rules &rules, bool prologues, bool extras);

} // namespace nc
