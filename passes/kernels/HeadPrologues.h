// Lets attention compute norms and rotations of q and k that its op cannot hold, as it reads them.
#pragma once

#include "dialect/Ops.h"
#include "passes/Rules.h"

namespace nc {

/// On an op that only one attention reads, a head at a time.
constexpr llvm::StringLiteral HeadPrologue = "nc.head_prologue";
constexpr llvm::StringLiteral HeadPrologueRule = "fuse-qk-prologue";

/// Gives each attention and each gradient of one its own, marked copy of the ops from a norm or
/// RoPE to q and k: a learned gain, or the concat of a partial RoPE. Fusion puts those in its
/// kernel.
void copyHeadPrologues(mlir::Block &block, const Rules &rules);

} // namespace nc
