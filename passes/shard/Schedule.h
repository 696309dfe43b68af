// Puts an entry's exchanges in buckets, and its ops in order around them.
#pragma once

#include "passes/shard/Placement.h"

namespace nc::shard {

constexpr llvm::StringLiteral BucketRule = "bucket-exchanges";

struct Bucket {
  Exchange kind;
  llvm::SmallVector<mlir::Value> values;
};

/// The same for every rank.
struct Schedule {
  std::vector<Bucket> buckets;
  /// Stage i needs no bucket from i on, so there is one more stage than there are buckets.
  std::vector<llvm::SmallVector<mlir::Operation *>> stages;
};

/// A bucket is closed once it holds `bucketBytes`. With 0, that is an eighth of what is exchanged
/// at that point of the step, within limits.
Schedule schedule(mlir::Block &block, const Placement &placement, int64_t bucketBytes);

} // namespace nc::shard
