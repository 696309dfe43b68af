// The rules of nc-raise, and the pieces of patterns that they share.
#pragma once

#include "passes/Rules.h"
#include "passes/graph/RuleNames.h"
#include "passes/graph/Term.h"

namespace nc {

// A rule looks at the op that would end its pattern. If it matches, it builds a composite and
// moves the pattern's uses there. It erases nothing.
void raiseNorm(mlir::Operation *op, const Rules &rules);
void raiseSoftcap(mlir::Operation *op, const Rules &rules);
void raiseSoftmax(mlir::Operation *op, const Rules &rules);
void raiseShift(mlir::Operation *op, const Rules &rules);
void raiseRope(mlir::Operation *op, const Rules &rules);

/// Applies `raise` to each op of f32 that is in use. Returns whether it replaced any.
bool raiseEach(mlir::Block &block, llvm::function_ref<void(mlir::Operation *)> raise);

/// This rule looks at all that reads a matmul, and returns whether it changed anything.
bool raiseLosses(mlir::Block &block, const Rules &rules);

/// This rule starts at the matmul of weights and values, and returns whether it matched.
bool raiseAttention(MatmulOp mixer, const Rules &rules);
/// Says why, if the softmax of some dot products is not to become an attention.
void explainSoftmax(SoftmaxOp softmax, const Rules &rules);

/// Gives the uses of `op` what `make` builds just before it, reshaped to fit.
void replaceWith(mlir::Operation *op, llvm::function_ref<mlir::Value(Build &)> make);

/// Whether two constants differ by no more than their rounding to f32 explains.
bool nearlyEqual(double a, double b);

/// The input of `term`, if that reduces rows of `width` elements and holds each result `copies`
/// times.
std::optional<Term> reducedRows(const Term &term, Reduction kind, int64_t width, int64_t copies);

/// `x` if `term` is `x` less the maximum of each of its rows, and else `term`.
Term withoutRowMax(const Term &term, int64_t width);

/// `x` if `term` is `log(sum(exp(x)))` over rows, in any stable form, held `copies` times.
std::optional<Term> logSumExpOf(const Term &term, int64_t width, int64_t copies);

/// `x` if `term` is `x - log(sum(exp(x)))` over rows.
std::optional<Term> logSoftmaxOf(const Term &term, int64_t width);

/// Copies a pointwise function into a region, as ops on tensors of rank 0.
class ScalarCopy {
public:
  /// Gives the scalar for a value that no pointwise op made, or null after calling `refuse`.
  using Leaf = std::function<mlir::Value(const Term &)>;

  /// The region gets one f32 argument, and then `integers` of i32.
  ScalarCopy(mlir::Location loc, int integers, Leaf leaf);

  /// Copies `term` and yields it. Goes on after a refusal, so that every leaf is seen.
  void yield(const Term &term);
  mlir::Value copy(const Term &term);

  /// Notes the first reason why the function cannot go into a region.
  mlir::Value refuse(const llvm::Twine &why);
  const std::string &refusal() const { return reason; }

  mlir::Region &region() { return body; }
  Build &build() { return scalars; }

  /// If set, this sees each term but a splat first, and gives null to have it copied as usual.
  Leaf shortcut;

private:
  mlir::Value copyOnce(const Term &term);

  mlir::Region body;
  mlir::OpBuilder builder;
  Build scalars;
  Leaf leaf;
  llvm::SmallVector<std::pair<Term, mlir::Value>> copies;
  int visits = 0;
  std::string reason;
};

} // namespace nc
