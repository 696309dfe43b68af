// How tensors are divided among the ranks of a job.
#pragma once

#include "dialect/Ops.h"

namespace nc {

/// A job cannot have more.
constexpr int64_t MaxRanks = 4096;

/// Which rank a module is for, and of how many.
struct RankOfJob {
  int64_t rank = 0;
  int64_t ranks = 1;
};
RankOfJob rankOfJob(mlir::ModuleOp module);

/// A tensor lies whole on its owner, or its first axis is cut in `rows` equal runs, which are dealt
/// to the ranks as evenly as they go. Of 5 rows, 3 ranks get 2, 2 and 1.
struct Layout {
  static constexpr int64_t ByRows = -1;
  int64_t owner = ByRows;
  int64_t rows = 1;

  /// The layout that an entry of `owners` stands for.
  static Layout of(int64_t owner, mlir::RankedTensorType whole) {
    return {owner, owner == ByRows ? whole.getDimSize(0) : 1};
  }
  bool operator==(const Layout &) const = default;

  int64_t firstRow(int64_t rank, int64_t ranks) const {
    return owner == ByRows ? ceilDiv(rows * rank, ranks) : rank > owner;
  }
  int64_t rowsOf(RankOfJob job) const {
    return firstRow(job.rank + 1, job.ranks) - firstRow(job.rank, job.ranks);
  }
  /// Null if the rank has nothing.
  mlir::RankedTensorType partOf(mlir::RankedTensorType whole, RankOfJob job) const;
};

/// What `nc.shard` says of an argument or a result. Where a rank has nothing of it, the port is a
/// stand-in of rank 0.
struct PortShard {
  mlir::RankedTensorType whole;
  Layout layout;

  static std::optional<PortShard> parse(mlir::Attribute attribute);
  mlir::DictionaryAttr toAttribute() const;
  mlir::RankedTensorType portType(RankOfJob job) const;
};

WaitOp waitOf(StartOp start);
inline StartOp startOf(WaitOp wait) { return wait.getTicket().getDefiningOp<StartOp>(); }

/// One tensor of an exchange. Either value is null where this rank's part is empty.
struct Exchanged {
  mlir::Value input;
  mlir::Value output;
  mlir::RankedTensorType whole;
  Layout layout;
};
llvm::SmallVector<Exchanged> tensorsOf(StartOp start);

} // namespace nc
