#include "codegen/cpu/AttentionTiles.h"

#include "codegen/cpu/Packing.h"
#include "codegen/emit/CodeMask.h"
#include "codegen/emit/ScoreCode.h"
#include "llvm/Support/SaveAndRestore.h"

using llvm::Value;

namespace nc::cpu {

AttentionTask::AttentionTask(Phase &phase, const AttentionPlan &plan)
    : phase(phase), code(phase.code), plan(plan) {
  Index upper;
  std::tie(upper, split) = code.divide(phase.task, plan.splits);
  std::tie(batch, keyHead) = code.divide(upper, plan.keyHeads);
  if (plan.prefetches) {
    auto [batches, head] = code.divide(keyHead + plan.threads, plan.keyHeads);
    nextTask = {code.valueOf(batches), code.CreateSub(code.valueOf(head), code.valueOf(keyHead))};
  }
  Rows all{keyHead, code.number(0), code.number(plan.keys)};
  keys = allocate(plan.keys + AttentionPlan::Overhang, plan.strideOf(plan.k));
  values = allocate(plan.keys + AttentionPlan::Overhang, plan.strideOf(plan.v));
  stage(plan.k, all, keys);
  stage(plan.v, all, values);
  if (plan.finiteMask)
    largestKey = largestIn(keys, all.count);
}

AttentionTask::Matrix AttentionTask::from(Matrix matrix, Value *row) {
  return {code.advance(matrix.base, code.times(row, matrix.stride / matrix.interleaved)),
          matrix.stride, matrix.interleaved};
}

AttentionTask::Matrix AttentionTask::pairedAlong(Matrix matrix, Value *rows, int64_t mostRows) {
  if (plan.perUnit == 1)
    return matrix;
  Matrix paired = allocate(mostRows, matrix.stride / 2);
  code.forRange(code.number(0), rows, mostRows, [&](const Index &row) {
    code.forVectors(matrix.stride, [&](const Index &column) {
      Index at = row * matrix.stride + column;
      code.store(narrowToBf16(code, plan.target, code.load(code.getFloatTy(), matrix.base, at)),
                 paired.base, at);
    });
  });
  return paired;
}

AttentionTask::Matrix AttentionTask::pairedAcross(Matrix matrix, Value *rows, int64_t mostRows) {
  if (plan.perUnit == 1)
    return matrix;
  Matrix paired{phase.scratch(mostRows / 2 * matrix.stride), matrix.stride, 2};
  code.forRange(code.number(0), code.CreateLShr(rows, 1), mostRows / 2, [&](const Index &pair) {
    code.forVectors(matrix.stride, [&](const Index &column) {
      auto half = [&](int64_t row) {
        return code.load(code.getFloatTy(), matrix.base, (pair * 2 + row) * matrix.stride + column);
      };
      Value *low = half(0);
      code.store(pairBf16(code, plan.target, low, half(1)), paired.base,
                 pair * matrix.stride + column);
    });
  });
  return paired;
}

void AttentionTask::forQueryBlocks(llvm::function_ref<void(const Rows &)> body) {
  int64_t group = plan.heads / plan.keyHeads;
  int64_t blocks = ceilDiv(plan.queries, plan.queryBlock) * group;
  // Splits are interleaved, since later queries see more keys.
  code.loop(code.valueOf(split), code.number(blocks), plan.splits, [&](Value *item) {
    auto [block, member] = code.divide(code.atom(item, blocks - 1), group);
    Value *begin = code.valueOf(block * plan.queryBlock);
    Value *count = code.number(plan.queryBlock);
    if (plan.queries % plan.queryBlock != 0)
      count = code.least(count, code.CreateSub(code.number(plan.queries), begin));
    body({keyHead * group + member, begin, count});
  });
}

Value *AttentionTask::largestIn(Matrix matrix, Value *rows) {
  Value *zeros = llvm::Constant::getNullValue(code.vectorOf(code.getFloatTy()));
  Code::Values largest =
      code.loop(code.number(0), rows, 1, {zeros}, [&](Value *row, Code::Values found) {
        int64_t width = shapeOf(plan.k)[3];
        for (int64_t first = 0; first < width; first += code.lanes) {
          Index channels = code.lane(std::min(code.lanes, width - first)) + first;
          Value *elements =
              code.widen(code.load(code.getFloatTy(), from(matrix, row).base, channels));
          found[0] =
              Maths(code).max(found[0], code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, elements));
        }
        return found;
      });
  return code.CreateFPMaximumReduce(largest[0]);
}

void AttentionTask::forKeyBlocks(const Rows &queries, Matrix q,
                                 llvm::function_ref<void(const Rows &)> body) {
  const KeyRange &range = plan.walked;
  CodeMask::Keys seen =
      CodeMask(range, {code})
          .keysOf(queries.begin, code.CreateAdd(queries.begin, queries.count), plan.keys);
  Value *begin = seen.begin, *end = seen.end;
  // Pairs start at even keys; the mask hides what that adds.
  begin = code.CreateAnd(begin, code.number(-plan.perUnit));
  if (plan.finiteMask) {
    Value *bound = code.CreateFMul(largestIn(q, queries.count), largestKey);
    double safe =
        std::ldexp(1.0 / static_cast<double>(shapeOf(plan.k)[3]), plan.finiteMask->safeExponent);
    Value *holds = code.CreateFCmpOLE(bound, Maths::like(bound, safe));
    begin = code.CreateSelect(holds, begin, code.number(0));
    end = code.CreateAnd(code.plus(end, plan.perUnit - 1), code.number(-plan.perUnit));
    end = code.CreateSelect(holds, end, code.number(plan.keys));
  }
  auto walk = [&](Value *from, Value *to) {
    code.loop(from, to, plan.keyBlock, [&](Value *key) {
      Rows block{keyHead, key, code.least(code.number(plan.keyBlock), code.CreateSub(to, key))};
      if (!plan.live)
        return body(block);
      Emitter elements = phase.elements();
      Value *queriesEnd = code.CreateAdd(queries.begin, queries.count);
      code.when(isAnyLive(code, elements, plan.live, batch, queries.head, queries.begin, queriesEnd,
                          key, code.CreateAdd(key, block.count)),
                [&] { body(block); });
    });
  };
  if (!range.window || range.leading <= 0) {
    walk(begin, end);
    return;
  }
  // The leading keys and then the window, through one copy of the code.
  code.loop(code.number(0), code.number(2), 1, [&](Value *part) {
    Value *inWindow = code.CreateIsNotNull(part);
    walk(code.CreateSelect(inWindow, begin, code.number(0)),
         code.CreateSelect(inWindow, end,
                           code.least(code.number(roundUp(range.leading, plan.perUnit)), begin)));
  });
}

void AttentionTask::forRows(mlir::Value value, const Rows &rows,
                            llvm::function_ref<void(Value *, const Index &)> body) {
  llvm::ArrayRef<int64_t> shape = shapeOf(value);
  // A head is a few vectors, and the loops of its norm and RoPE would cost as much as their work.
  llvm::SaveAndRestore unrolled(code.unrolledVectors, int64_t{8});
  code.loop(code.number(0), rows.count, 1, [&](Value *row) {
    Index time = code.atom(code.CreateNSWAdd(rows.begin, row), shape[1] - 1);
    body(row, ((batch * shape[1] + time) * shape[2] + rows.head) * shape[3]);
  });
}

void AttentionTask::stage(mlir::Value value, const Rows &rows, Matrix to) {
  Emitter elements = phase.elements();
  forRows(value, rows, [&](Value *row, const Index &first) {
    Value *line = from(to, row).base;
    prefetchNext(phase.buffersOf(value), value, first);
    elements.forElements({value}, shapeOf(value)[3], [&](const Index &channel) {
      code.store(elements.get(value, first + channel), line, channel);
    });
  });
}

void AttentionTask::prefetchNext(llvm::ArrayRef<Value *> buffers, mlir::Value value,
                                 const Index &first) {
  if (!nextTask)
    return;
  llvm::ArrayRef<int64_t> shape = shapeOf(value);
  int64_t headElements = shape[2] / plan.keyHeads * shape[3];
  Value *at = code.valueOf(first);
  Value *distance = nullptr;
  {
    Code::At top(code, code.top());
    distance = code.CreateAdd(code.times(nextTask->first, product(shape.drop_front())),
                              code.times(nextTask->second, headElements));
  }
  for (Value *buffer : buffers)
    prefetchRow(code, code.advance(code.advance(buffer, distance), at), shape[3]);
}

void AttentionTask::transpose(Matrix from, Matrix to) {
  transposeMatrix(code, plan.target, from.base, to.base, to.stride, from.stride);
}

void AttentionTask::multiplyInto(Matrix c, Value *a, int64_t aRow, int64_t aDepth, Matrix b,
                                 Value *rows, Value *depth, bool accumulate) {
  const Target &target = plan.target;
  int64_t vectors = c.stride / code.lanes;
  int64_t tileVectors = ceilDiv(vectors, ceilDiv(vectors, target.tileVectors));
  // A narrow tile has registers for more rows.
  int64_t tileRows = tileVectors == target.tileVectors ? target.tileRows : AttentionPlan::Overhang;
  auto *known = llvm::dyn_cast<llvm::ConstantInt>(rows);
  multiply(code, target,
           {.tileRows = tileRows,
            .tileVectors = tileVectors,
            .aRow = aRow,
            .aDepth = aDepth,
            .bDepth = b.stride,
            .bPanel = tileVectors * code.lanes,
            .cRow = c.stride,
            .pairs = plan.perUnit == 2},
           {.a = a,
            .b = b.base,
            .c = c.base,
            .rows = {rows, known ? known->getSExtValue() % tileRows : 0},
            .vectors = {code.number(vectors), vectors % tileVectors},
            .depth = code.CreateUDiv(depth, code.number(plan.perUnit)),
            .accumulate = code.getInt1(accumulate)});
}

void AttentionTask::multiplyScores(Matrix keys, Value *keyCount, Matrix transposed, int64_t width,
                                   Matrix scores) {
  multiplyInto(scores, keys.base, keys.stride, 1, transposed, keyCount, code.number(width), false);
}

void AttentionTask::addToQueries(Matrix sums, Matrix weights, Matrix values, Value *keyCount) {
  weights = pairedAcross(weights, keyCount, plan.keyBlock);
  multiplyInto(sums, weights.base, 1, weights.stride, values, code.number(plan.queryBlock),
               keyCount, true);
}

void AttentionTask::addToKeys(Matrix sums, Matrix weights, Matrix values, Value *keyCount,
                              Value *queryCount) {
  // The last tile reads rows past the block's keys, which must add nothing.
  code.when(code.CreateICmpNE(keyCount, code.number(plan.keyBlock)), [&] {
    code.zero(from(weights, keyCount).base, AttentionPlan::Overhang * weights.stride);
  });
  Value *read =
      code.least(code.plus(keyCount, AttentionPlan::Overhang), code.number(plan.keyBlock));
  weights = pairedAlong(weights, read, plan.keyBlock);
  multiplyInto(sums, weights.base, weights.stride, 1, values, keyCount, queryCount, true);
}

void AttentionTask::splitByMask(const Rows &queries, const Rows &keys,
                                llvm::function_ref<void(bool)> body) {
  if (!plan.masksEdgesOnly)
    return body(true);
  // To ask about one key too many is safe, and spares a subtraction.
  Value *isEdge = CodeMask(plan.range, {code})
                      .hidesAny(queries.begin, plan.queryBlock, keys.begin,
                                code.CreateAdd(keys.begin, keys.count))
                      .value_or(code.getFalse());
  code.choose(isEdge, [&] { body(true); }, [&] { body(false); });
}

} // namespace nc::cpu
