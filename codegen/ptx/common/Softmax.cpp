#include "codegen/ptx/common/Softmax.h"

#include <cfloat>
#include <numbers>

using llvm::Value;

namespace nc::ptx {

Softmax::Softmax(Phase &phase, const AttentionProblem &problem, const Index &batch,
                 const Index &head, Int firstQuery, int64_t queries)
    : phase(phase), code(phase.code), maths(code), warp(phase), problem(problem), batch(batch),
      head(head), firstQuery(firstQuery),
      function(phase, problem, /*ownsKeys=*/false, batch, firstQuery, queries),
      totals(queries / 8, code.real(0)), scale(problem.scale.value_or(1)) {
  // A finite start keeps the difference of two maxima finite while all keys are hidden.
  if (!problem.bounded())
    maxima.assign(totals.size(), code.real(-FLT_MAX));
}

/// Turns dot products into scores, which are -inf where they are hidden. Returns the gates, if any.
Code::Values Softmax::score(Fragment &scores, Int firstKey) {
  auto forEach = [&](llvm::function_ref<Value *(Value *, Int, Int)> change) {
    Code::Values changed;
    for (int64_t row = 0; row < scores.ownRows; ++row)
      for (int64_t column = 0; column < scores.ownColumns; ++column)
        changed.push_back(change(scores.at(row, column), queryOf(row),
                                 firstKey + warp.firstColumn + Fragment::columnOffset(column)));
    return changed;
  };
  function.enter(scores, head, firstKey);
  Code::Values gates;
  int64_t element = 0;
  scores.values = forEach([&](Value *dot, Int query, Int key) {
    Score own = function.at(dot, code.narrow(head), query, key, element / scores.ownColumns,
                            element % scores.ownColumns);
    ++element;
    if (problem.function.isGated())
      gates.push_back(own.yielded[problem.function.gateAt]);
    return own.yielded[0];
  });
  int64_t keys = 4 * scores.ownColumns;
  int64_t length = problem.k.length;
  bool ragged = length % keys != 0;
  Value *onEdge = problem.hidesAny(code, firstQuery, 8 * scores.ownRows, firstKey, keys);
  if (ragged) {
    Value *isLast = firstKey + keys >= length;
    onEdge = onEdge ? code.CreateOr(onEdge, isLast) : isLast;
  }
  if (!onEdge)
    return gates;
  scores.values = code.changeIf(onEdge, scores.values, [&] {
    return forEach([&](Value *score, Int query, Int key) {
      Value *visible = code.both(problem.sees(code, query, key), ragged ? key < length : nullptr);
      return code.CreateSelect(visible, score, code.real(-INFINITY));
    });
  });
  return gates;
}

Code::Values Softmax::weigh(Fragment &scores, Int firstKey) {
  Code::Values gates = score(scores, firstKey);
  Code::Values factors;
  Value *toPower = code.real(scale * std::numbers::log2e);
  auto larger = [&](Value *a, Value *b) { return code.CreateMaxNum(a, b); };
  for (int64_t row = 0; row < scores.ownRows; ++row) {
    Value *maximum = nullptr;
    if (!problem.bounded()) {
      maximum = maxima[row];
      for (int64_t column = 0; column < scores.ownColumns; ++column)
        maximum = larger(maximum, scores.at(row, column));
      maximum = code.foldLanes(maximum, 4, larger);
      Value *factor = code.exp2(code.CreateFMul(code.CreateFSub(maxima[row], maximum), toPower));
      maxima[row] = maximum;
      totals[row] = code.CreateFMul(totals[row], factor);
      factors.push_back(factor);
    }
    for (int64_t column = 0; column < scores.ownColumns; ++column) {
      Value *&own = scores.at(row, column);
      Value *ownScore = own;
      // The maximum goes first: scaled and rounded, a large one would not cancel.
      own = code.exp2(code.CreateFMul(maximum ? code.CreateFSub(own, maximum) : own, toPower));
      totals[row] = code.CreateFAdd(totals[row], own);
      // The gate of a hidden key need not be finite.
      if (!gates.empty())
        own = code.CreateSelect(code.CreateFCmpUNE(ownScore, code.real(-INFINITY)),
                                code.CreateFMul(own, gates[row * scores.ownColumns + column]),
                                code.real(0));
    }
  }
  return factors;
}

Value *Softmax::overRow(Value *part) {
  return code.foldLanes(part, 4, [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
}

void Softmax::finish(Fragment &mixed, Memory lse) {
  int64_t queries = problem.q.length;
  Value *logs = code.advance(phase.pointer(lse), (batch * problem.heads + head) * queries);
  for (int64_t row = 0; row < mixed.ownRows; ++row) {
    Value *total = totalOf(row);
    Value *seesKeys = code.CreateFCmpUNE(total, code.real(0));
    Value *factor = code.CreateSelect(seesKeys, code.CreateFDiv(code.real(1), total),
                                      code.real(problem.unguarded ? NAN : 0));
    for (int64_t column = 0; column < mixed.ownColumns; ++column)
      mixed.at(row, column) = code.CreateFMul(mixed.at(row, column), factor);
    code.when(code.both(queryOf(row) < queries, warp.firstColumn.equals(0)), [&] {
      Value *log = maths.log(total);
      if (!problem.bounded())
        log = maths.fma(maxima[row], code.real(scale), log);
      code.CreateStore(
          code.CreateSelect(seesKeys, log, code.real(problem.unguarded ? -INFINITY : 0)),
          code.moved(logs, queryOf(row), 4));
    });
  }
}

} // namespace nc::ptx
