// The schedules of attention and its gradient, by blocks: no more than one block of scores exists.
#include "codegen/cpu/AttentionScores.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cfloat>

using llvm::Value;

namespace nc::cpu {
namespace {

using Matrix = AttentionTask::Matrix;
using Rows = AttentionTask::Rows;

Value *unlessHidden(Code &code, Value *visible, Value *value, double hidden) {
  return visible ? code.CreateSelect(visible, value, Maths::like(value, hidden)) : value;
}

/// Where the queries' first log-denominator lies in [batch, head, query].
Index lseRow(AttentionTask &task, const Rows &queries) {
  return (task.batch * task.plan.heads + queries.head) * task.plan.queries;
}

/// Whether `holds` for the number of any query of a block.
Value *anyRow(Code &code, const Rows &queries, Value *numbers,
              llvm::function_ref<Value *(Value *)> holds) {
  return code.loop(code.number(0), queries.count, 1, {code.getFalse()},
                   [&](Value *row, const Code::Values &found) -> Code::Values {
                     Value *number = code.load(code.getFloatTy(), code.advance(numbers, row), 0);
                     return {code.CreateOr(found[0], holds(number))};
                   })[0];
}

/// The online softmax of a block of queries, over one block of keys after another.
class Softmax {
public:
  Softmax(AttentionTask &task, Matrix scores)
      : totals(task.phase.scratch(task.plan.queryBlock)),
        maxima(task.phase.scratch(task.plan.queryBlock)),
        factors(task.phase.scratch(task.plan.queryBlock)), task(task), code(task.code), maths(code),
        plan(task.plan), scores(scores) {
    if (plan.function.isGated())
      gates = task.allocate(plan.keyBlock, plan.queryBlock);
  }

  void start() {
    code.zero(totals, plan.queryBlock);
    // A finite start keeps the difference of two maxima finite while all keys are hidden.
    code.forVectors(plan.queryBlock, [&](const Index &column) {
      code.store(llvm::ConstantFP::get(code.getFloatTy(), task.bounded ? 0 : -FLT_MAX), maxima,
                 column);
    });
  }

  /// Turns dot products into weights that are not yet divided by their sum, times their gates.
  void weigh(const Rows &queries, const Rows &keys, const Index &column, bool masks) {
    ScoreColumn own(task, queries, column);
    auto gatesOf = [&](Value *key) {
      return task.from(gates, code.CreateSub(key, keys.begin)).base;
    };
    auto scoreOf = [&](Value *row, Value *key, double hidden) {
      Score score = own.at(load(row, column), key);
      Value *visible = own.isVisible(score, key, masks);
      if (gates.base)
        code.store(unlessHidden(code, visible, score.yielded[plan.function.gateAt], 0),
                   gatesOf(key), column);
      return unlessHidden(code, visible, score.yielded[0], hidden);
    };
    Value *total = load(totals, column);
    Value *maximum = nullptr;
    if (!task.bounded) {
      Value *before = load(maxima, column);
      maximum = overKeys(keys, before, [&](Value *row, Value *key, Value *largest) {
        Value *score = scoreOf(row, key, -INFINITY);
        code.store(score, row, column);
        return code.CreateSelect(code.CreateFCmpOGT(score, largest), score, largest);
      });
      Value *factor = maths.exp(code.CreateFSub(before, maximum));
      total = code.CreateFMul(total, factor);
      code.store(maximum, maxima, column);
      code.store(factor, factors, column);
    }
    Value *added = overKeys(keys, Maths::like(total, 0), [&](Value *row, Value *key, Value *sum) {
      Value *weight =
          maximum ? maths.exp(code.CreateFSub(load(row, column), maximum)) : scoreOf(row, key, 0);
      code.store(gates.base ? code.CreateFMul(weight, load(gatesOf(key), column)) : weight, row,
                 column);
      return code.CreateFAdd(sum, weight);
    });
    code.store(code.CreateFAdd(total, added), totals, column);
  }

  /// One number for each query. `factors` rescale the sums over earlier keys to the new maxima.
  Value *totals, *maxima, *factors;

private:
  Value *load(Value *base, const Index &index) { return code.load(code.getFloatTy(), base, index); }

  /// Folds `step` over the block's keys, for one vector of queries.
  Value *overKeys(const Rows &keys, Value *initial,
                  llvm::function_ref<Value *(Value *, Value *, Value *)> step) {
    return code.loop(
        code.number(0), keys.count, 1, {initial},
        [&](Value *row, const Code::Values &carried) -> Code::Values {
          return {step(task.from(scores, row).base, code.CreateAdd(keys.begin, row), carried[0])};
        })[0];
  }

  AttentionTask &task;
  Code &code;
  Maths maths;
  const AttentionPlan &plan;
  Matrix scores, gates;
};

class Forward {
public:
  Forward(Phase &phase, const AttentionPlan &plan, AttentionOp op)
      : task(phase, plan), code(phase.code), maths(code), plan(plan), op(op),
        scores(task.allocate(plan.keyBlock + AttentionPlan::Overhang, plan.queryBlock)),
        mixed(task.allocate(plan.queryBlock, plan.strideOf(op.getV()))), softmax(task, scores) {}

  void build() {
    Matrix q = task.allocate(plan.queryBlock, plan.strideOf(op.getQ()));
    Matrix transposed = task.allocate(q.stride, plan.queryBlock);
    Matrix k = task.keysPairedAlong(task.keys);
    Matrix v = task.pairedAcross(task.values, plan.keys);
    task.forQueryBlocks([&](const Rows &queries) {
      task.stage(op.getQ(), queries, q);
      task.transpose(q, transposed);
      Matrix qColumns = task.pairedAcross(transposed, shapeOf(op.getQ())[3]);
      walk(queries, q, qColumns, k, v);
      if (plan.hasFallback())
        code.when(
            anyRow(code, queries, softmax.totals,
                   [&](Value *total) { return code.CreateFCmpOEQ(total, Maths::like(total, 0)); }),
            [&] {
              llvm::SaveAndRestore general(task.bounded, false);
              walk(queries, q, qColumns, k, v);
            });
      finish(queries);
    });
  }

private:
  Value *load(Value *base, const Index &index) { return code.load(code.getFloatTy(), base, index); }

  void walk(const Rows &queries, Matrix q, Matrix qColumns, Matrix k, Matrix v) {
    code.zero(mixed.base, plan.queryBlock * mixed.stride);
    softmax.start();
    task.forKeyBlocks(queries, q, [&](const Rows &keys) {
      task.multiplyScores(task.from(k, keys.begin), keys.count, qColumns, shapeOf(op.getQ())[3],
                          scores);
      task.splitByMask(queries, keys, [&](bool masks) {
        code.forVectors(plan.queryBlock,
                        [&](const Index &column) { softmax.weigh(queries, keys, column, masks); });
      });
      if (!task.bounded)
        scaleRows();
      task.addToQueries(mixed, scores, task.from(v, keys.begin), keys.count);
    });
  }

  void scaleRows() {
    code.forEach(plan.queryBlock, [&](const Index &query) {
      Value *factor = code.widen(load(softmax.factors, query));
      code.forVectors(mixed.stride, [&](const Index &channel) {
        Index index = query * mixed.stride + channel;
        code.store(code.CreateFMul(load(mixed.base, index), factor), mixed.base, index);
      });
    });
  }

  void finish(const Rows &queries) {
    Value *maxima = softmax.maxima, *factors = softmax.factors;
    code.forVectors(plan.queryBlock, [&](const Index &column) {
      Value *total = load(softmax.totals, column);
      Value *seesKeys = code.CreateFCmpUNE(total, Maths::like(total, 0));
      Value *lse = code.CreateFAdd(maths.log(total), load(maxima, column));
      Value *inverse = code.CreateFDiv(Maths::like(total, 1), total);
      code.store(unlessHidden(code, seesKeys, lse, op.getUnguarded() ? -INFINITY : 0), maxima,
                 column);
      code.store(unlessHidden(code, seesKeys, inverse, op.getUnguarded() ? NAN : 0), factors,
                 column);
    });
    Value *lse =
        code.advance(code.advance(task.phase.outputs[1], lseRow(task, queries)), queries.begin);
    task.forRows(op.getOut(), queries, [&](Value *row, const Index &first) {
      code.store(load(code.advance(maxima, row), 0), code.advance(lse, row), 0);
      Value *factor = load(code.advance(factors, row), 0);
      Value *line = task.from(mixed, row).base;
      task.prefetchNext(task.phase.outputs[0], op.getOut(), first);
      code.forVectors(shapeOf(op.getOut())[3], [&](const Index &channel) {
        code.store(
            code.CreateFMul(load(line, channel), channel.varies() ? code.widen(factor) : factor),
            task.phase.outputs[0], first + channel);
      });
    });
  }

  AttentionTask task;
  Code &code;
  Maths maths;
  const AttentionPlan &plan;
  AttentionOp op;
  Matrix scores, mixed;
  Softmax softmax;
};

/// Stores one row of a gradient, after whatever the kernel holds to carry it back through the norm
/// and RoPE.
void storeGradientRow(Phase &phase, AttentionGradOp op, unsigned which, Value *line,
                      const Index &first) {
  int64_t width = shapeOf(op.getResult(which))[3];
  auto place = [&](const Index &index) { return phase.code.divide(index, width).second; };
  Emitter elements = phase.elements({{op.getResult(which), {line, place}}});
  elements.forElements({phase.results[which]}, width, [&](const Index &channel) {
    phase.storeResults(elements, {which}, first + channel);
  });
}

/// The rows of dk, and then of dv, that one task adds up.
int64_t keySumsSize(const AttentionPlan &plan) {
  return (plan.keys + AttentionPlan::Overhang) * (plan.strideOf(plan.k) + plan.strideOf(plan.v));
}

class Backward {
public:
  Backward(Phase &phase, const AttentionPlan &plan, AttentionGradOp op,
           const CaptureGradients &captures)
      : task(phase, plan), phase(phase), code(phase.code), maths(code), plan(plan), op(op),
        captures(captures),
        p(task.allocate(plan.keyBlock + AttentionPlan::Overhang, plan.queryBlock)),
        dS(task.allocate(plan.keyBlock + AttentionPlan::Overhang, plan.queryBlock)),
        shifts(phase.scratch(plan.queryBlock)), scales(phase.scratch(plan.queryBlock)),
        deltas(phase.scratch(plan.queryBlock)), kAlong(task.keysPairedAlong(task.keys)),
        vAlong(task.keysPairedAlong(task.values)),
        kAcross(task.pairedAcross(task.keys, plan.keys)) {}

  void build() {
    int64_t size = keySumsSize(plan);
    Value *sums =
        plan.splits == 1 ? phase.scratch(size) : code.advance(phase.workspace(), phase.task * size);
    code.zero(sums, size);
    captures.startTask(task);
    Matrix dk{sums, plan.strideOf(plan.k)};
    Matrix dv{task.from(dk, code.number(plan.keys + AttentionPlan::Overhang)).base,
              plan.strideOf(plan.v)};
    task.forQueryBlocks([&](const Rows &queries) { buildQueries(queries, dk, dv); });
    if (plan.splits > 1)
      return;
    Rows all{task.keyHead, code.number(0), code.number(plan.keys)};
    for (auto [which, matrix] : {std::pair(1U, dk), std::pair(2U, dv)})
      task.forRows(op.getResult(which), all, [&](Value *row, const Index &first) {
        task.prefetchNext(phase.outputs[which], op.getResult(which), first);
        storeGradientRow(phase, op, which, task.from(matrix, row).base, first);
      });
  }

private:
  Value *load(Value *base, const Index &index) { return code.load(code.getFloatTy(), base, index); }

  void buildQueries(const Rows &queries, Matrix dk, Matrix dv) {
    Matrix q = task.allocate(plan.queryBlock, dk.stride);
    Matrix dq = task.allocate(plan.queryBlock, dk.stride);
    Matrix dout = task.allocate(plan.queryBlock, dv.stride);
    Matrix qTransposed = task.allocate(q.stride, plan.queryBlock);
    Matrix doutTransposed = task.allocate(dout.stride, plan.queryBlock);
    task.stage(op.getQ(), queries, q);
    task.stage(op.getDout(), queries, dout);
    task.transpose(q, qTransposed);
    task.transpose(dout, doutTransposed);
    prepareRows(queries, doutTransposed);
    code.zero(dq.base, plan.queryBlock * dq.stride);
    qTransposed = task.pairedAcross(qTransposed, shapeOf(plan.k)[3]);
    doutTransposed = task.pairedAcross(doutTransposed, shapeOf(plan.v)[3]);
    Matrix qPaired = task.pairedAcross(q, queries.count, plan.queryBlock);
    dout = task.pairedAcross(dout, queries.count, plan.queryBlock);
    auto multiply = [&](const Rows &keys) {
      task.multiplyScores(task.from(kAlong, keys.begin), keys.count, qTransposed,
                          shapeOf(plan.k)[3], p);
      task.multiplyScores(task.from(vAlong, keys.begin), keys.count, doutTransposed,
                          shapeOf(plan.v)[3], dS);
    };
    captures.startQueries(task, queries);
    auto walk = [&] {
      if (!task.bounded)
        code.when(hasLargeRow(queries), [&] { redoLargeRows(queries, q, multiply); });
      if (op.getDlse())
        subtractDlse(queries);
      task.forKeyBlocks(queries, q, [&](const Rows &keys) {
        multiply(keys);
        task.splitByMask(queries, keys, [&](bool masks) {
          code.forVectors(plan.queryBlock,
                          [&](const Index &column) { derive(queries, keys, column, masks); });
        });
        task.addToKeys(task.from(dv, keys.begin), p, dout, keys.count, queries.count);
        task.addToKeys(task.from(dk, keys.begin), dS, qPaired, keys.count, queries.count);
        task.addToQueries(dq, dS, task.from(kAcross, keys.begin), keys.count);
      });
    };
    auto walkWithMaximum = [&] {
      llvm::SaveAndRestore general(task.bounded, false);
      code.forVectors(plan.queryBlock, [&](const Index &column) {
        code.store(llvm::ConstantFP::get(code.getFloatTy(), 1), scales, column);
      });
      walk();
    };
    if (plan.hasFallback())
      code.choose(hasLargeRow(queries), walkWithMaximum, walk);
    else
      walk();
    task.forRows(op.getDq(), queries, [&](Value *row, const Index &first) {
      task.prefetchNext(phase.outputs[0], op.getDq(), first);
      storeGradientRow(phase, op, 0, task.from(dq, row).base, first);
    });
  }

  /// For each query: the softmax's denominator, and out . dout, which is the mean of dP.
  void prepareRows(const Rows &queries, Matrix doutTransposed) {
    Matrix out = task.allocate(plan.queryBlock, plan.strideOf(plan.v));
    Matrix transposed = task.allocate(out.stride, plan.queryBlock);
    task.stage(op.getOut(), queries, out);
    task.transpose(out, transposed);
    Emitter elements = phase.elements();
    code.loop(code.number(0), queries.count, 1, [&](Value *row) {
      Index query = code.atom(code.CreateAdd(queries.begin, row), plan.queries - 1);
      code.store(elements.get(op.getLse(), lseRow(task, queries) + query),
                 code.advance(shifts, row), 0);
    });
    code.forVectors(plan.queryBlock, [&](const Index &column) {
      Value *lse = load(shifts, column);
      code.store(task.bounded ? maths.exp(code.CreateFNeg(lse)) : Maths::like(lse, 1), scales,
                 column);
      Code::Values delta = code.loop(
          code.number(0), code.number(shapeOf(plan.v)[3]), 1, {Maths::like(lse, 0)},
          [&](Value *channel, const Code::Values &sum) -> Code::Values {
            Value *a = load(task.from(transposed, channel).base, column);
            return {maths.fma(a, load(task.from(doutTransposed, channel).base, column), sum[0])};
          });
      code.store(delta[0], deltas, column);
    });
  }

  /// The gradient of the lse by a score is its weight, so it enters dS as the mean of dP does.
  void subtractDlse(const Rows &queries) {
    Emitter elements = phase.elements();
    code.loop(code.number(0), queries.count, 1, [&](Value *row) {
      Index query = code.atom(code.CreateAdd(queries.begin, row), plan.queries - 1);
      Value *dlse = elements.get(op.getDlse(), lseRow(task, queries) + query);
      Value *delta = code.advance(deltas, row);
      code.store(code.CreateFSub(load(delta, 0), dlse), delta, 0);
    });
  }

  Value *isLarge(Value *lse) {
    Value *large = code.CreateFCmpOGT(code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, lse),
                                      Maths::like(lse, LargestLse));
    if (!op.getUnguarded())
      return large;
    return code.CreateAnd(large, code.CreateFCmpONE(lse, Maths::like(lse, -INFINITY)));
  }

  Value *hasLargeRow(const Rows &queries) {
    return anyRow(code, queries, shifts, [&](Value *lse) { return isLarge(lse); });
  }

  /// Takes the softmax again for the queries whose lse is too large, from the very products that
  /// `derive` will see. A key that has all the weight then gives dq and dk exactly 0.
  void redoLargeRows(const Rows &queries, Matrix q,
                     llvm::function_ref<void(const Rows &)> multiply) {
    Softmax softmax(task, p);
    softmax.start();
    Value *sums = phase.scratch(plan.queryBlock);
    code.zero(sums, plan.queryBlock);
    task.forKeyBlocks(queries, q, [&](const Rows &keys) {
      multiply(keys);
      code.forVectors(plan.queryBlock, [&](const Index &column) {
        softmax.weigh(queries, keys, column, /*masks=*/true);
        Value *before = code.CreateFMul(load(sums, column), load(softmax.factors, column));
        Code::Values sum = code.loop(code.number(0), keys.count, 1, {before},
                                     [&](Value *row, const Code::Values &old) -> Code::Values {
                                       Value *weight = load(task.from(p, row).base, column);
                                       Value *dP = load(task.from(dS, row).base, column);
                                       return {maths.fma(weight, dP, old[0])};
                                     });
        code.store(sum[0], sums, column);
      });
    });
    code.forVectors(plan.queryBlock, [&](const Index &column) {
      Value *large = isLarge(load(shifts, column));
      auto replace = [&](Value *base, Value *value) {
        code.store(code.CreateSelect(large, value, load(base, column)), base, column);
      };
      Value *total = load(softmax.totals, column);
      replace(shifts, load(softmax.maxima, column));
      replace(scales, code.CreateFDiv(Maths::like(total, 1), total));
      replace(deltas, code.CreateFDiv(load(sums, column), total));
    });
  }

  /// Turns dot products into P, and dP into dS.
  void derive(const Rows &queries, const Rows &keys, const Index &column, bool masks) {
    ScoreColumn own(task, queries, column);
    Value *shift = load(shifts, column);
    Value *scale = load(scales, column);
    Value *delta = load(deltas, column);
    code.loop(code.number(0), keys.count, 1, [&](Value *row) {
      Value *pRow = task.from(p, row).base;
      Value *dSRow = task.from(dS, row).base;
      Value *key = code.CreateAdd(keys.begin, row);
      Score score = own.at(load(pRow, column), key);
      const Code::Values &values = score.yielded;
      size_t gateAt = plan.function.gateAt;
      Value *gate = plan.function.isGated() ? values[gateAt] : nullptr;
      Value *visible = own.isVisible(score, key, masks);
      Value *weight = code.CreateFMul(
          task.bounded ? values[0] : maths.exp(code.CreateFSub(values[0], shift)), scale);
      Value *dP = load(dSRow, column);
      Value *aboveMean = code.CreateFSub(gate ? code.CreateFMul(dP, gate) : dP, delta);
      auto gradientAt = [&](size_t derivative) {
        Value *sum = code.CreateFMul(aboveMean, values[derivative]);
        if (gate && splatValue(plan.function.yielded()[gateAt + derivative]) != 0.0)
          sum = maths.fma(dP, values[gateAt + derivative], sum);
        return code.CreateFMul(sum, weight);
      };
      Value *gradient = gradientAt(1);
      code.store(unlessHidden(code, visible, gate ? code.CreateFMul(weight, gate) : weight, 0),
                 pRow, column);
      code.store(unlessHidden(code, visible, gradient, 0), dSRow, column);
      for (size_t which : llvm::seq(plan.function.learned.size())) {
        Value *terms = unlessHidden(code, visible, gradientAt(2 + which), 0);
        captures.add(task, which, *score.code, unlessHidden(code, own.inUse, terms, 0));
      }
    });
  }

  AttentionTask task;
  Phase &phase;
  Code &code;
  Maths maths;
  const AttentionPlan &plan;
  AttentionGradOp op;
  const CaptureGradients &captures;
  /// One block of each, as [key, query]. Until `derive`, they hold the dot products and dP.
  Matrix p, dS;
  /// For each query. A weight is exp(score - shift) * scale; bounded scores take no shift.
  Value *shifts, *scales, *deltas;
  Matrix kAlong, vAlong, kAcross;
};

/// Adds up, in order, what the tasks that shared a key head found for dk and dv.
void mergeSplits(KernelBuilder &builder, const AttentionPlan &plan, AttentionGradOp op) {
  constexpr int64_t KeysPerTask = 64;
  int64_t size = keySumsSize(plan);
  int64_t blocks = ceilDiv(plan.keys, KeysPerTask);
  builder.info.workspaceBytes = 4 * size * plan.tasks();
  builder.phase(plan.batches * plan.keyHeads * blocks, [&](Phase &phase) {
    Code &code = phase.code;
    auto [head, block] = code.divide(phase.task, blocks);
    auto [batch, keyHead] = code.divide(head, plan.keyHeads);
    Value *begin = code.valueOf(block * KeysPerTask);
    Value *end = code.least(code.plus(begin, KeysPerTask), code.number(plan.keys));
    code.forRange(begin, end, plan.keys, [&](const Index &key) {
      Index start = head * (plan.splits * size);
      for (unsigned which : {1U, 2U}) {
        int64_t stride = plan.strideOf(op.getResult(which));
        Value *line = code.advance(phase.workspace(), start + key * stride);
        code.forEach(plan.splits - 1, [&](const Index &split) {
          code.forVectors(stride, [&](const Index &channel) {
            Value *sum = code.load(code.getFloatTy(), line, channel);
            Value *other = code.load(code.getFloatTy(), line, (split + 1) * size + channel);
            code.store(code.CreateFAdd(sum, other), line, channel);
          });
        });
        Index row = (batch * plan.keys + key) * plan.keyHeads + keyHead;
        storeGradientRow(phase, op, which, line, row * shapeOf(op.getResult(which))[3]);
        start = start + (plan.keys + AttentionPlan::Overhang) * stride;
      }
    });
  });
}

} // namespace

Generator scheduleAttention(const Site &site, AttentionOp op, Choices &choices) {
  choices.kind("attention");
  AttentionSchedule schedule(site, op.getQ(), op.getK(), choices);
  return [=](KernelBuilder &builder) {
    AttentionPlan plan(schedule, op);
    builder.phase(plan.tasks(), [&](Phase &phase) { Forward(phase, plan, op).build(); });
  };
}

Generator scheduleAttentionGrad(const Site &site, AttentionGradOp op, Choices &choices) {
  choices.kind("attention_grad");
  AttentionSchedule schedule(site, op.getQ(), op.getK(), choices);
  return [=](KernelBuilder &builder) {
    AttentionPlan plan(schedule, op);
    CaptureGradients captures(plan, op, plan.splits > 1 ? keySumsSize(plan) * plan.tasks() : 0);
    builder.phase(plan.tasks(), [&](Phase &phase) { Backward(phase, plan, op, captures).build(); });
    if (plan.splits > 1)
      mergeSplits(builder, plan, op);
    captures.finish(builder);
  };
}

} // namespace nc::cpu
