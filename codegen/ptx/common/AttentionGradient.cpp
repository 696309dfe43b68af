#include "codegen/ptx/common/AttentionGradient.h"

#include "codegen/ptx/common/Team.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

void GradientProblem::storeStatistics(Phase &phase, const Index &batch, const Index &head,
                                      const Index &query, ArrayRef<Value *> values) const {
  Code::Values stored(values);
  if (mlir::Value dlse = AttentionGradOp(op).getDlse())
    stored[Centre] = phase.code.CreateFSub(
        stored[Centre], phase.elements().get(dlse, (batch * heads + head) * q.length + query));
  for (int64_t which = 0; which < statisticsRows(); ++which)
    phase.code.store(stored[which], phase.pointer(statistics),
                     statisticsOf(batch, head) + query + which * statisticsStride);
}

Value *GradientProblem::lseOf(Phase &phase, const Index &batch, const Index &head,
                              const Index &query) const {
  return phase.elements().get(AttentionGradOp(op).getLse(),
                              (batch * heads + head) * q.length + query);
}

void buildStatistics(KernelBuilder &builder, const GradientProblem &problem) {
  AttentionGradOp op = problem.op;
  int64_t width = problem.v.width;
  int64_t rows = sizeOf(op.getLse());
  Spread spread({op.getOut(), op.getDout()}, width);
  int64_t teamWidth = Team::decideWidth(builder, "statistics_team_width", rows, width,
                                        [&] { return spread.widthFor(rows); });
  int64_t threads = Team::threadsFor(teamWidth);
  builder.phase(ceilDiv(rows * teamWidth, threads), threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    Team team(phase, teamWidth);
    phase.forGroups(rows, teamWidth, [&](const Index &row) {
      Emitter elements = phase.elements();
      Value *centre =
          team.fold(spread, Reduction::Sum, code.getFloatTy(), [&](const Index &channel) {
            auto get = [&](mlir::Value value) {
              Value *element = elements.get(value, row * width + channel);
              return channel.varies() ? code.widen(element) : element;
            };
            Value *out = get(op.getOut());
            return code.CreateFMul(out, get(op.getDout()));
          });
      auto [upper, head] = code.divide(row, problem.heads);
      auto [batch, query] = code.divide(upper, problem.q.length);
      Value *lse = problem.lseOf(phase, batch, head, query);
      Value *shift = nullptr;
      if (!problem.bounded()) {
        double scale = problem.scale.value_or(1);
        shift = code.CreateFMul(lse, code.real(1 / scale));
        lse = Maths(code).fma(shift, code.real(-scale), lse);
      }
      Value *bias = code.CreateFMul(lse, code.real(-std::numbers::log2e));
      code.when(team.member.equals(0),
                [&] { problem.storeStatistics(phase, batch, head, query, {bias, centre, shift}); });
    });
  });
}

ScoreGradient::ScoreGradient(Phase &phase, const GradientProblem &problem, bool ownsKeys,
                             const Index &batch, const Index &head, Int firstOwn, int64_t lines)
    : code(phase.code), maths(code), warp(phase), problem(problem), ownsKeys(ownsKeys), head(head),
      firstOwn(firstOwn), function(phase, problem, ownsKeys, batch, firstOwn, lines) {
  for (int64_t row = 0; !ownsKeys && row < lines / 8; ++row) {
    Index query = code.indexOf(ownLine(row).atMost(problem.q.length - 1), problem.q.length);
    for (int64_t which = 0; which < problem.statisticsRows(); ++which)
      statistics[which].push_back(
          code.load(code.getFloatTy(), phase.pointer(problem.statistics),
                    problem.statisticsOf(batch, head) + query + which * problem.statisticsStride));
  }
}

void ScoreGradient::derive(Fragment &weights, Fragment &dS, Int firstStreamed, Int queryHead,
                           Int rows, int64_t stride, std::vector<LearnedTerms> *learned) {
  bool readsHead = ownsKeys && !problem.function.captures.empty();
  function.enter(weights, readsHead ? code.indexOf(queryHead, problem.heads) : head, firstStreamed);
  size_t gateAt = problem.function.gateAt;
  bool regionHides = !problem.isPlain && !problem.scale && !problem.bounded();
  auto orZero = [&](Value *condition, Value *value) {
    return condition ? code.CreateSelect(condition, value, code.real(0)) : value;
  };
  Value *toPower = code.real(problem.scale.value_or(1) * std::numbers::log2e);
  for (int64_t column = 0; column < weights.ownColumns; ++column) {
    for (int64_t which = 0; ownsKeys && column % 2 == 0 && which < problem.statisticsRows();
         ++which) {
      statistics[which] = code.loadShared(
          code.getFloatTy(),
          rows + warp.firstColumn * 4 + (which * stride + Fragment::columnOffset(column) * 4), 2);
    }
    for (int64_t row = 0; row < weights.ownRows; ++row) {
      auto [query, key] = pairAt(firstStreamed, row, column);
      auto own = [&](GradientProblem::Statistic which) {
        return statistics[which][ownsKeys ? column % 2 : row];
      };
      Value *centre = own(GradientProblem::Centre);
      Score all = function.at(weights.at(row, column), queryHead, query, key, row, column);
      const Code::Values &score = all.yielded;
      Value *shifted =
          problem.bounded() ? score[0] : code.CreateFSub(score[0], own(GradientProblem::Shift));
      Value *weight = code.exp2(maths.fma(shifted, toPower, own(GradientProblem::Bias)));
      Value *dP = dS.at(row, column);
      Value *gate = problem.function.isGated() ? score[gateAt] : nullptr;
      auto gated = [&](Value *x) { return gate ? code.CreateFMul(x, gate) : x; };
      Value *dScore = code.CreateFMul(weight, code.CreateFSub(gated(dP), centre));
      auto gradientAt = [&](size_t derivative) {
        Value *sum = code.CreateFMul(dScore, score[derivative]);
        if (gate && splatValue(problem.function.yielded()[gateAt + derivative]) != 0.0)
          sum = maths.fma(code.CreateFMul(weight, dP), score[gateAt + derivative], sum);
        return sum;
      };
      // Nothing else about a hidden score need be finite.
      Value *isSeen = regionHides ? code.CreateFCmpUNE(score[0], code.real(-INFINITY)) : nullptr;
      weights.at(row, column) = orZero(isSeen, gated(weight));
      dS.at(row, column) = orZero(isSeen, problem.scale ? dScore : gradientAt(1));
      if (!learned || !all.code)
        continue;
      Value *counts = code.both(isSeen, problem.sees(code, query, key));
      counts = code.both(counts, query < problem.q.length);
      counts = code.both(counts, key < problem.k.length);
      learned->push_back({row, column, *all.code, {}});
      for (size_t which : llvm::seq(problem.function.learned.size()))
        learned->back().terms.push_back(orZero(counts, gradientAt(2 + which)));
    }
  }
  mask(firstStreamed, weights, dS);
}

void ScoreGradient::mask(Int firstStreamed, Fragment &weights, Fragment &dS) {
  int64_t length = (ownsKeys ? problem.q : problem.k).length;
  int64_t lines = 8 * dS.ownRows;
  int64_t streamed = 4 * dS.ownColumns;
  bool ragged = length % streamed != 0;
  Value *onEdge = ownsKeys ? problem.hidesAny(code, firstStreamed, streamed, firstOwn, lines)
                           : problem.hidesAny(code, firstOwn, lines, firstStreamed, streamed);
  if (ragged) {
    Value *isLast = firstStreamed + streamed >= length;
    onEdge = onEdge ? code.CreateOr(onEdge, isLast) : isLast;
  }
  if (!onEdge)
    return;
  size_t count = dS.values.size();
  Code::Values both = joined({weights.values, dS.values});
  both = code.changeIf(onEdge, both, [&] {
    Code::Values masked = both;
    for (auto [i, value] : llvm::enumerate(masked)) {
      auto element = static_cast<int64_t>(i % count);
      auto [query, key] = pairAt(firstStreamed, element / dS.ownColumns, element % dS.ownColumns);
      Value *visible = code.both(problem.sees(code, query, key),
                                 ragged ? (ownsKeys ? query : key) < length : nullptr);
      value = code.CreateSelect(visible, value, code.real(0));
    }
    return masked;
  });
  weights.values.assign(ArrayRef(both).take_front(count));
  dS.values.assign(ArrayRef(both).take_back(count));
}

} // namespace nc::ptx
