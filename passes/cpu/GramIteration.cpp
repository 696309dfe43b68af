// nc-gram-iteration: runs Newton-Schulz steps on the Gram matrix.
//
// With g = x^T x and z = b g + c g g, a step is x' = x (a + z), and then g' = (a + z) g (a + z).
// All these matrices are polynomials of the first g, so they commute and their products are
// symmetric. A run of steps multiplies its factors first, and x only once.
//
// Rounding in g grows with the square of what a run amplifies, so a long chain starts again from x.
// In bf16 that leaves only the cubic iteration: two quintic steps in a run triple its error.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_GRAMITERATION
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "gram-iteration";
/// Below this, the steps take too little time to be worth their digits.
constexpr int64_t LeastSide = 128;

/// Limits the product of a run's `a`, by which it multiplies the smallest singular values.
double mostGain(Precision reads) { return reads == Precision::F32 ? 130 : 8; }

struct Multiple {
  Value value;
  double factor = 1;
};

Multiple multipleOf(Value value, double sign) {
  if (auto product = value.getDefiningOp<MulOp>())
    for (unsigned side : {0, 1})
      if (std::optional<double> number = splatValue(product->getOperand(side)))
        return {product->getOperand(1 - side), sign * *number};
  return {value, sign};
}

/// The two terms of a sum or difference, in both orders.
SmallVector<std::pair<Multiple, Multiple>, 2> termsOf(Value value) {
  Operation *sum = value.getDefiningOp();
  if (!isa_and_nonnull<AddOp, SubOp>(sum))
    return {};
  Multiple first = multipleOf(sum->getOperand(0), 1);
  Multiple second = multipleOf(sum->getOperand(1), isa<SubOp>(sum) ? -1 : 1);
  return {{first, second}, {second, first}};
}

struct Step {
  static std::optional<Step> match(Value result) {
    for (auto [own, other] : termsOf(result)) {
      auto product = other.value.getDefiningOp<MatmulOp>();
      if (!product || (product.getLhs() == own.value) == (product.getRhs() == own.value))
        continue;
      Step step{.result = result,
                .x = own.value,
                .product = product,
                .isTall = product.getLhs() == own.value,
                .a = own.factor};
      if (step.matchPolynomial(step.isTall ? product.getRhs() : product.getLhs(), other.factor))
        return step;
    }
    return std::nullopt;
  }

  bool matchGram(Multiple term, double factor) {
    gram = term.value;
    b = factor * term.factor;
    auto op = gram.getDefiningOp<MatmulOp>();
    return op && isGram(op) && (isTall ? op.getRhs() : op.getLhs()) == x &&
           op.getReads() == product.getReads();
  }

  bool matchPolynomial(Value polynomial, double factor) {
    for (auto [linear, quadratic] : termsOf(polynomial)) {
      auto square = quadratic.value.getDefiningOp<MatmulOp>();
      if (square && matchGram(linear, factor) && square.getLhs() == gram &&
          square.getRhs() == gram) {
        c = factor * quadratic.factor;
        return square.getReads() == product.getReads();
      }
    }
    return matchGram(multipleOf(polynomial, 1), factor);
  }

  Value result, x, gram;
  MatmulOp product;
  /// Whether `gram` is `x^T x`, and not `x x^T`.
  bool isTall = false;
  double a = 0, b = 0, c = 0;
};

void rewrite(ArrayRef<Step> run) {
  Step first = run.front();
  Precision reads = first.product.getReads();
  Value result = run.back().result;
  MarkingBuilder builder(result.getDefiningOp());
  Build b(builder, first.product.getLoc());
  auto times = [&](Value x, Value y) {
    // The flip changes nothing, and lets both be copied row by row.
    Value product = b.matmul(b.flip(x), y, reads);
    if (x != y)
      product.getDefiningOp()->setDiscardableAttr(attr::Symmetric, builder.getUnitAttr());
    return product;
  };
  auto sum = [&](Multiple x, Multiple y) {
    auto build = [&](Multiple term) {
      return term.factor == 1 ? term.value : b.mul(term.value, term.factor);
    };
    Value own = build(x);
    return b.add(own, build(y));
  };
  // The run's factor so far is gain + rest.
  Value gram = first.gram;
  Multiple rest;
  double gain = 1;
  for (const Step &step : run) {
    Multiple z{gram, step.b};
    if (step.c != 0)
      z = {sum(z, {times(gram, gram), step.c})};
    auto apply = [&](Multiple matrix) {
      return Multiple{sum({matrix.value, step.a * matrix.factor},
                          {times(z.value, matrix.value), z.factor * matrix.factor})};
    };
    rest = rest.value ? Multiple{sum(apply(rest), {z.value, gain * z.factor})} : z;
    gain *= step.a;
    if (&step != &run.back())
      gram = apply(apply({gram})).value;
  }
  Value product =
      first.isTall ? b.matmul(first.x, rest.value, reads) : b.matmul(rest.value, first.x, reads);
  result.replaceAllUsesWith(sum({first.x, gain}, {product, rest.factor}));
}

struct GramIteration : impl::GramIterationBase<GramIteration> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule))
      return;
    forEachBody(getOperation(), [&](Block &block) {
      std::vector<SmallVector<Step>> runs = findRuns(block);
      // From the last, so that no run's input has been replaced.
      for (ArrayRef<Step> run : llvm::reverse(runs)) {
        MatmulOp product = run.front().product;
        if (run.size() == 1)
          continue;
        if (sizeOf(product) < 2 * sizeOf(run.front().gram)) {
          rules.declined(product, Rule, "the Gram matrix is not much smaller");
        } else if (shapeOf(run.front().gram)[0] < LeastSide) {
          rules.declined(product, Rule, "the matrix is too small to gain from it");
        } else {
          rules.fired(product, Rule, Twine(run.size()) + " steps run on the Gram matrix");
          rewrite(run);
        }
      }
      if (!runs.empty())
        eraseUnused(block);
    });
  }

  static bool continues(ArrayRef<Step> run, const Step &next) {
    double gain = std::max(std::abs(next.a), 1.0);
    for (const Step &step : run)
      gain *= std::max(std::abs(step.a), 1.0);
    MatmulOp before = run.back().product, own = next.product;
    // A step reads its input four times. Any other reader would keep the old products alive.
    return gain <= mostGain(own.getReads()) && next.isTall == run.back().isTall &&
           own.getReads() == before.getReads() && next.x.hasNUses(4);
  }

  static std::vector<SmallVector<Step>> findRuns(Block &block) {
    std::vector<SmallVector<Step>> runs;
    llvm::DenseMap<Value, size_t> runEndingIn;
    for (Operation &sum : block) {
      std::optional<Step> step =
          isa<AddOp, SubOp>(sum) ? Step::match(sum.getResult(0)) : std::nullopt;
      if (!step)
        continue;
      size_t which = runEndingIn.lookup_or(step->x, runs.size());
      if (which == runs.size() || runs[which].back().result != step->x ||
          !continues(runs[which], *step)) {
        which = runs.size();
        runs.emplace_back();
      }
      runs[which].push_back(*step);
      runEndingIn[step->result] = which;
    }
    return runs;
  }
};

} // namespace
} // namespace nc
