// The scores of one vector of queries, key by key, and the gradients of the tensors that they read.
#pragma once

#include "codegen/cpu/AttentionTiles.h"
#include "codegen/emit/ScoreCode.h"

namespace nc::cpu {

struct Score {
  /// What the region yields, as vectors. If scores are bounded, the first is exp(score) instead.
  Code::Values yielded;
  /// False where the region hides the key. Null if it need not be asked.
  llvm::Value *isSeen = nullptr;
  /// Empty if curves give all that is needed.
  std::optional<ScoreCode> code;
};

/// Made before the loop over the keys, which is where tensors that have no key axis are read.
class ScoreColumn {
public:
  ScoreColumn(AttentionTask &task, const AttentionTask::Rows &queries, const Index &column);

  Score at(llvm::Value *dot, llvm::Value *key);
  /// Whether the range, if `masks`, and the region leave the key visible. Null if both must.
  llvm::Value *isVisible(const Score &score, llvm::Value *key, bool masks);

  /// The lanes that hold a query. Null if all do, or if there are no captures.
  llvm::Value *inUse = nullptr;

private:
  AttentionTask &task;
  Code &code;
  const AttentionPlan &plan;
  Emitter elements;
  Index head, query;
  llvm::Value *positions;
};

/// A gradient with a query axis is added up in the result, as each query has one task. Any other
/// has long sums, which each split keeps in f64 in the workspace.
class CaptureGradients {
public:
  /// The sums lie `start` 32-bit elements into the workspace.
  CaptureGradients(const AttentionPlan &plan, AttentionGradOp op, int64_t start);

  void startTask(AttentionTask &task) const;
  void startQueries(AttentionTask &task, const AttentionTask::Rows &queries) const;
  /// Adds a vector of terms where `score` read the capture that is learned as number `which`.
  void add(AttentionTask &task, size_t which, const ScoreCode &score, llvm::Value *terms) const;
  /// Adds the phase that joins the splits, if there are such sums.
  void finish(KernelBuilder &builder) const;

private:
  bool isByQuery(size_t which) const { return shapeOf(results[which])[QueryAxis] > 1; }
  /// The elements for one head.
  int64_t runOf(size_t which) const { return sizeOf(results[which]) / (plan.batches * plan.heads); }
  llvm::Value *sumsOf(Phase &phase, size_t which) const;

  const AttentionPlan &plan;
  mlir::ResultRange results;
  /// Where each result's sums start, and where the last end.
  llvm::SmallVector<int64_t> starts;
};

} // namespace nc::cpu
