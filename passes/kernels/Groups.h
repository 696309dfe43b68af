// Decides which ops of a block share a kernel.
#pragma once

#include "dialect/Ops.h"
#include "passes/Rules.h"
#include "passes/kernels/Access.h"

namespace nc {

/// The most parts that one concat of a kernel joins.
constexpr unsigned MostParts = 16;

/// The ops of one future kernel, which runs where the last of them stands.
struct Group {
  /// In program order once grouping is done.
  llvm::SmallVector<mlir::Operation *> ops;
  mlir::Operation *anchor = nullptr;
};

struct FusionOptions {
  /// Whether cheap ops may join a matmul that reads them.
  bool prologues = false;
  /// A GPU's kernel can also give a value's largest magnitude, its transpose in FP8, or attention's
  /// results in bf16.
  bool gpu = false;
};

/// The groups in program order. `block` holds only primitives, attention, tables, loops and
/// launches. An op that no group owns is free, or stands for memory that launches read.
std::vector<Group> groupOps(mlir::Block &block, const Rules &rules, FusionOptions options);

} // namespace nc
