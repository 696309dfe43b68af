#include "codegen/emit/ScoreCurves.h"

#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Attention.h"
#include "mlir/IR/IRMapping.h"

#include <cmath>
#include <map>

namespace nc {

/// Whether nothing can hide between the points at which a fit is checked.
static bool isGentle(mlir::Block &block, const Bounds &bounds) {
  constexpr double MostArgument = 2;
  for (mlir::Value other : block.getArguments().drop_front())
    if (!other.use_empty())
      return false;
  return bounds.ofResult() < MostArgument &&
         llvm::all_of(
             block.without_terminator(),
             [&](mlir::Operation &op) {
               if (llvm::isa<TanhOp>(op))
                 return bounds.of(op.getOperand(0)) < MostArgument;
               return llvm::isa<ConstantOp, AddOp, SubOp, MulOp, DivOp, NegOp>(op) &&
                      std::isfinite(bounds.of(op.getResult(0)));
             });
}

std::optional<ScoreCurves> fitScoreCurves(mlir::Region &score, const Bounds &bounds) {
  constexpr int MostTerms = 10;
  mlir::Block &block = score.front();
  double reach = bounds.of(block.getArgument(0));
  if (!(reach > 0 && std::isfinite(reach)) || !isGentle(block, bounds))
    return std::nullopt;
  std::map<double, std::vector<Elements>> known;
  ScoreCurves curves;
  for (unsigned result = 0; result < block.getTerminator()->getNumOperands(); ++result) {
    auto exact = [&](double dot) {
      auto [entry, fresh] = known.try_emplace(dot);
      if (fresh)
        entry->second = interpret(block, {{dot}, {0}, {0}, {0}});
      double value = entry->second[result][0];
      return result == 0 ? std::exp(value) : value;
    };
    curves.push_back(fitPolynomial(exact, -reach, reach, MostTerms));
    // A constant would also hide a dot product that is NaN.
    if (curves.back().size() < (result == 0 ? 2U : 1U))
      return std::nullopt;
  }
  return curves;
}

std::optional<ScoreCurves> fitScoreCurves(const ScoreFunction &function, const Bounds &bounds) {
  mlir::Region part;
  mlir::IRMapping mapping;
  function.region.cloneInto(&part, mapping);
  mlir::Block &block = part.front();
  block.back().setOperands(
      llvm::to_vector(block.back().getOperands().take_front(std::min<size_t>(function.gateAt, 2))));
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
  return fitScoreCurves(part, Bounds(part, bounds.of(function.region.getArgument(0))));
}

} // namespace nc
