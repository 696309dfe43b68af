// What the forward and backward schedules of attention share.
//
// A task takes one key head of one batch row. It computes that head's keys and values once, norm
// and RoPE included, into its own memory, and then takes blocks of queries from every head of the
// group. Scores are held as [key, query], with queries in the lanes, so that the softmax needs no
// sum across lanes and keys are never transposed.
#pragma once

#include "codegen/cpu/AttentionSchedule.h"
#include "codegen/cpu/KernelBuilder.h"
#include "codegen/cpu/Tiles.h"
#include "codegen/emit/ScoreCurves.h"
#include "codegen/emit/SeenScore.h"
#include "dialect/analysis/LogSumExp.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/KeyRange.h"

namespace nc::cpu {

struct AttentionPlan : AttentionSchedule {
  template <typename Op>
  AttentionPlan(const AttentionSchedule &schedule, Op op)
      : AttentionSchedule(schedule), k(op.getK()), v(op.getV()), live(op.getLive()), function(op),
        isPlain(isPlainAttention(op)), bounds(scoreBounds(op)),
        seen(SeenScore::of(function, bounds)), range(KeyRange::of(op).trimmed(queries, keys)),
        finiteMask(FiniteMask::of(op)) {
    if (finiteMask && finiteMask->safeExponent == FiniteMask::Unproved)
      finiteMask.reset();
    walked = finiteMask ? finiteMask->range.trimmed(queries, keys) : range;
    bool even = (queries | keys | range.offset | shapeOf(k)[3] | shapeOf(v)[3]) % 2 == 0;
    perUnit = readsPairs(target, op.getReads()) && even ? 2 : 1;
    curves =
        seen ? fitScoreCurves(seen->function(), *seen->bounds) : fitScoreCurves(function, bounds);
  }

  /// Rows past the last key that a tile may touch.
  static constexpr int64_t Overhang = 8;

  /// A head's width in the task's own memory.
  int64_t strideOf(mlir::Value value) const { return roundUp(shapeOf(value)[3], target.lanes); }
  /// Whether the softmax can do without a maximum.
  bool bounded() const { return seen || bounds.ofResult() <= SafeExponent; }
  /// Whether it needs one after all, for a block of queries of which one sees no key.
  bool hasFallback() const { return seen && !seen->isInfinite; }

  mlir::Value k, v, live;
  ScoreFunction function;
  bool isPlain;
  Bounds bounds;
  std::unique_ptr<SeenScore> seen;
  std::optional<ScoreCurves> curves;
  KeyRange range;
  /// The keys that are not skipped.
  KeyRange walked;
  std::optional<FiniteMask> finiteMask;
  /// 2 where products read pairs of bf16. Sizes that do not pair up are multiplied in f32.
  int64_t perUnit = 1;
};

class AttentionTask {
public:
  using Value = llvm::Value;

  /// A run of queries of one head, or of keys.
  struct Rows {
    Index head;
    Value *begin = nullptr;
    Value *count = nullptr;
  };
  /// A matrix in the task's memory.
  struct Matrix {
    Value *base = nullptr;
    int64_t stride = 0;
    /// Rows that share each unit.
    int64_t interleaved = 1;
  };

  /// Starts a task, with its keys and values computed.
  AttentionTask(Phase &phase, const AttentionPlan &plan);

  Matrix allocate(int64_t rows, int64_t stride) { return {phase.scratch(rows * stride), stride}; }
  Matrix from(Matrix matrix, Value *row);

  void forQueryBlocks(llvm::function_ref<void(const Rows &)> body);
  /// The blocks of keys that any of the queries sees. `q` holds those queries.
  void forKeyBlocks(const Rows &queries, Matrix q, llvm::function_ref<void(const Rows &)> body);
  /// Runs over rows of a [batch, time, head, width] value: the row's number, and its first element.
  void forRows(mlir::Value value, const Rows &rows,
               llvm::function_ref<void(Value *, const Index &)> body);
  /// Computes rows of such a value into a matrix.
  void stage(mlir::Value value, const Rows &rows, Matrix to);
  /// Asks for the row that this thread's next task will need in place of the one at `first`.
  void prefetchNext(llvm::ArrayRef<Value *> buffers, mlir::Value value, const Index &first);
  /// [query, channel] to [channel, query].
  void transpose(Matrix from, Matrix to);

  /// A matrix as a product reads it that sums along its rows, or across them. In f32 both are the
  /// matrix itself; in bf16 they are copies, of `rows` out of at most `mostRows`.
  Matrix pairedAlong(Matrix matrix, Value *rows, int64_t mostRows);
  Matrix pairedAcross(Matrix matrix, Value *rows, int64_t mostRows);
  Matrix pairedAcross(Matrix matrix, int64_t rows) {
    return pairedAcross(matrix, code.number(rows), rows);
  }
  Matrix keysPairedAlong(Matrix matrix) {
    return pairedAlong(matrix, code.number(plan.keys), plan.keys + AttentionPlan::Overhang);
  }

  // The weights of these products are f32, and their other operands come paired.

  /// scores[key, query] = keys[key, :] . transposed[:, query]
  void multiplyScores(Matrix keys, Value *keyCount, Matrix transposed, int64_t width,
                      Matrix scores);
  /// sums[query, :] += weights[key, query] * values[key, :]
  void addToQueries(Matrix sums, Matrix weights, Matrix values, Value *keyCount);
  /// sums[key, :] += weights[key, query] * values[query, :]; may add to `Overhang` more rows.
  void addToKeys(Matrix sums, Matrix weights, Matrix values, Value *keyCount, Value *queryCount);

  /// Runs `body` with false for a block in which every query sees every key, and else with true.
  void splitByMask(const Rows &queries, const Rows &keys, llvm::function_ref<void(bool)> body);

  Phase &phase;
  Code &code;
  const AttentionPlan &plan;
  Index batch, keyHead, split;
  Matrix keys, values;
  /// Whether the code that is being built does without a maximum.
  bool bounded = plan.bounded();

private:
  /// The largest size of an element in the first rows of staged queries or keys.
  Value *largestIn(Matrix matrix, Value *rows);
  void multiplyInto(Matrix c, Value *a, int64_t aRow, int64_t aDepth, Matrix b, Value *rows,
                    Value *depth, bool accumulate);

  /// Known only under a finite mask.
  Value *largestKey = nullptr;
  /// How many batch rows and key heads on that task is likely to be.
  std::optional<std::pair<Value *, Value *>> nextTask;
};

} // namespace nc::cpu
