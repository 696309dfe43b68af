// How each op of `forward` treats the time axis.
#pragma once

#include "passes/batch/Axes.h"

#include "llvm/ADT/MapVector.h"

namespace nc {

/// The ops that depend on the inputs. All others are the same for every sequence.
class Timeline {
public:
  /// The op's result is `source` from `steps` positions before, and zero where there is none.
  struct Delay {
    mlir::Value source;
    int64_t steps;
  };

  /// Attention's norm and RoPE must be ops of their own. Fails with a warning that names the op.
  mlir::LogicalResult follow(mlir::func::FuncOp forward);

  int64_t length = 0;
  /// The time axis of each value that depends on the inputs.
  llvm::DenseMap<mlir::Value, int64_t> axes;
  /// In order. Attention, delays and a cumsum along time read other positions than their own.
  llvm::MapVector<mlir::Operation *, AxisMap> ops;
  llvm::DenseMap<mlir::Operation *, Delay> delays;
  /// The numbers that the caches hold for one token: keys and values, and all others.
  int64_t attendedPerToken = 0, keptPerToken = 0;

private:
  mlir::LogicalResult follow(mlir::Operation *op, mlir::OpOperand &followed);
  mlir::LogicalResult followAttention(AttentionOp op);
  mlir::LogicalResult add(mlir::Operation *op, const AxisMap &cut);
  std::optional<Delay> delayOf(mlir::Operation *op) const;
  /// Counts the cache of a value whose earlier rows are read.
  void keep(mlir::Value source);

  llvm::DenseSet<mlir::Value> kept;
};

} // namespace nc
