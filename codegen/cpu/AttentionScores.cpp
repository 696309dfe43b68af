#include "codegen/cpu/AttentionScores.h"

#include "codegen/emit/CodeMask.h"

using llvm::Value;

namespace nc::cpu {

/// dq, dk and dv come before the captures' gradients.
static constexpr size_t FirstResult = 3;

ScoreColumn::ScoreColumn(AttentionTask &task, const AttentionTask::Rows &queries,
                         const Index &column)
    : task(task), code(task.code), plan(task.plan), elements(task.phase.elements()),
      head(queries.head) {
  Value *first = code.widen(code.plus(queries.begin, plan.range.offset));
  positions = code.CreateTrunc(code.CreateAdd(first, code.valueOf(column)),
                               code.vectorOf(code.getInt32Ty()));
  if (plan.function.captures.empty())
    return;
  // Lanes past the last query read what some other query does.
  Value *all = code.CreateAdd(code.widen(queries.begin), code.valueOf(column));
  if (plan.queries % plan.queryBlock != 0)
    inUse = code.CreateICmpSLT(all, code.widen(code.number(plan.queries)));
  if (plan.queries % code.lanes != 0) {
    Value *last = code.widen(code.number(plan.queries - 1));
    query = code.atom(code.least(all, last), plan.queries - 1, inUse);
    return;
  }
  auto [vector, lane] = code.divide(column, code.lanes);
  int64_t last = plan.queries / code.lanes - 1;
  Value *own =
      code.CreateAdd(code.CreateUDiv(queries.begin, code.number(code.lanes)), code.valueOf(vector));
  query = code.atom(code.least(own, code.number(last)), last) * code.lanes + lane;
}

Score ScoreColumn::at(Value *dot, Value *key) {
  Maths maths(code);
  const SeenScore *seen = task.bounded ? plan.seen.get() : nullptr;
  ScoreFunction function = seen ? seen->function() : plan.function;
  const Bounds &bounds = seen ? *seen->bounds : plan.bounds;
  bool hasCurves = task.bounded && plan.curves;
  Score score;
  if (!hasCurves || !plan.isPlain || seen) {
    Value *headNumber = code.CreateTrunc(code.valueOf(head), code.getInt32Ty());
    Value *keyNumber = code.CreateTrunc(key, code.getInt32Ty());
    score.code.emplace(code, elements, function, bounds,
                       ScorePlace{.batch = task.batch,
                                  .head = head,
                                  .query = query,
                                  .key = code.atom(key, plan.keys - 1),
                                  .arguments = {dot, headNumber, positions, keyNumber},
                                  .keys = plan.keys,
                                  .offset = plan.range.offset});
    for (mlir::Value value : function.yielded())
      score.yielded.push_back(code.widen((*score.code)[value]));
  }
  if (seen)
    score.isSeen = code.widen((*score.code)[seen->condition]);
  else if (!plan.isPlain && !task.bounded)
    score.isSeen = code.CreateFCmpUNE(score.yielded[0], Maths::like(dot, -INFINITY));
  if (hasCurves) {
    score.yielded.resize(std::max(score.yielded.size(), plan.curves->size()));
    for (auto [value, curve] : llvm::zip(score.yielded, *plan.curves))
      value = maths.evaluate(curve, dot);
  } else if (task.bounded) {
    score.yielded[0] = maths.exp(score.yielded[0], bounds.ofResult());
  }
  return score;
}

Value *ScoreColumn::isVisible(const Score &score, Value *key, bool masks) {
  Value *inRange = nullptr;
  if (masks) {
    key = code.CreateTrunc(key, code.getInt32Ty());
    inRange = CodeMask(plan.range, {code}).seesOneKey(positions, key).value_or(nullptr);
  }
  if (inRange && score.isSeen)
    return code.CreateAnd(inRange, score.isSeen);
  return inRange ? inRange : score.isSeen;
}

CaptureGradients::CaptureGradients(const AttentionPlan &plan, AttentionGradOp op, int64_t start)
    : plan(plan), results(op.getDcaptures()), starts{start} {
  for (auto [which, result] : llvm::enumerate(results))
    starts.push_back(starts.back() + (isByQuery(which) ? 0 : 2 * plan.splits * sizeOf(result)));
}

Value *CaptureGradients::sumsOf(Phase &phase, size_t which) const {
  return phase.code.advance(phase.workspace(), Index(starts[which]));
}

void CaptureGradients::startTask(AttentionTask &task) const {
  int64_t members = plan.heads / plan.keyHeads;
  Index first = (task.split * plan.batches + task.batch) * plan.heads + task.keyHead * members;
  for (size_t which : llvm::seq(results.size()))
    if (!isByQuery(which))
      task.code.zero(task.code.advance(sumsOf(task.phase, which), first * (2 * runOf(which))),
                     2 * members * runOf(which));
}

void CaptureGradients::startQueries(AttentionTask &task, const AttentionTask::Rows &queries) const {
  Code &code = task.code;
  for (size_t which : llvm::seq(results.size())) {
    if (!isByQuery(which))
      continue;
    int64_t width = runOf(which) / plan.queries;
    Value *end = code.CreateAdd(queries.begin, queries.count);
    code.forRange(queries.begin, end, plan.queries, [&](const Index &query) {
      Index row = (task.batch * plan.heads + queries.head) * plan.queries + query;
      code.zero(code.advance(task.phase.outputs[FirstResult + which], row * width), width);
    });
  }
}

void CaptureGradients::add(AttentionTask &task, size_t which, const ScoreCode &score,
                           Value *terms) const {
  Code &code = task.code;
  auto addTo = [&](Value *base, const Index &index, Value *term) {
    Value *before = code.load(term->getType()->getScalarType(), base, index);
    code.store(code.CreateFAdd(before, term), base, index);
  };
  Index at = score.indexIn(shapeOf(results[which]), plan.function.learned[which]);
  if (isByQuery(which))
    return addTo(task.phase.outputs[FirstResult + which], at, terms);

  Value *sums = sumsOf(task.phase, which);
  at = at + task.split * sizeOf(results[which]);
  auto addWide = [&](const Index &index, Value *term) {
    addTo(sums, index, code.CreateFPExt(term, term->getType()->getWithNewType(code.getDoubleTy())));
  };
  if (!at.varies()) {
    for (int half = static_cast<int>(code.lanes) / 2; half > 0; half /= 2) {
      Value *low = code.CreateShuffleVector(terms, llvm::to_vector(llvm::seq(half)));
      terms = code.CreateFAdd(
          low, code.CreateShuffleVector(terms, llvm::to_vector(llvm::seq(half, 2 * half))));
    }
    return addWide(at, code.CreateExtractElement(terms, uint64_t{0}));
  }
  if (!at.find(Atom::Vector))
    return addWide(at, terms);
  // Two lanes may have looked up one element.
  Value *places = code.valueOf(at);
  for (uint64_t lane : llvm::seq<uint64_t>(code.lanes))
    addWide(code.atom(code.CreateExtractElement(places, lane), at.max()),
            code.CreateExtractElement(terms, lane));
}

void CaptureGradients::finish(KernelBuilder &builder) const {
  if (starts.front() == starts.back())
    return;
  builder.info.workspaceBytes = 4 * starts.back();
  builder.phase(plan.batches * plan.heads, [&](Phase &phase) {
    Code &code = phase.code;
    for (size_t which : llvm::seq(results.size())) {
      if (isByQuery(which))
        continue;
      Value *sums = sumsOf(phase, which);
      code.forVectors(runOf(which), [&](const Index &element) {
        Index at = phase.task * runOf(which) + element;
        Value *total = code.loop(
            code.number(1), code.number(plan.splits), 1, {code.load(code.getDoubleTy(), sums, at)},
            [&](Value *split, const Code::Values &sum) -> Code::Values {
              Index other = code.atom(split, plan.splits - 1) * sizeOf(results[which]) + at;
              return {code.CreateFAdd(sum[0], code.load(code.getDoubleTy(), sums, other))};
            })[0];
        code.store(code.CreateFPTrunc(total, total->getType()->getWithNewType(code.getFloatTy())),
                   phase.outputs[FirstResult + which], at);
      });
    }
  });
}

} // namespace nc::cpu
