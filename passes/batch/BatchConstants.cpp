#include "passes/batch/BatchConstants.h"

#include "dialect/interpreter/Evaluate.h"
#include "passes/batch/Axes.h"

#include <cmath>

using namespace mlir;

namespace nc {
namespace {

/// An op that applies a constant.
struct Suspect {
  Operation *op = nullptr;
  /// Whether the number is also one that the batch size would give.
  bool resemblesBatch = false;

  explicit operator bool() const { return op != nullptr; }
};

/// What is known of a value.
struct Facts {
  int64_t axis = NoAxis;
  /// It grows as the batch size to this power.
  double degree = 0;
  /// The last sum over the batch that it depends on.
  Operation *sum = nullptr;
  Suspect suspect;
  /// Whether it depends on no argument, and then whether it holds only 0 and 1, or only one number.
  bool isConstant = false;
  bool isMask = false;
  std::optional<double> number;
};

using FactsList = SmallVector<Facts, 4>;

bool isNear(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(b); }

/// Whether each element is zero or, but for its sign and type, one of the first operand.
bool copiesElements(Operation *op) {
  return isView(op) || isa<PadOp, DynamicSliceOp, GatherOp, TakeOp, ShiftOp, StopGradientOp,
                           ConvertOp, NegOp, AbsOp>(op);
}

class Analysis {
public:
  Analysis(const SymbolTable &symbols, int64_t rows) : symbols(symbols), rows(rows) {}

  FailureOr<FactsList> run(Block &block, const FactsList &arguments) {
    DenseMap<Value, Facts> known;
    auto factsOf = [&](Operation &op) {
      return FactsList(llvm::map_range(op.getOperands(), [&](Value v) { return known[v]; }));
    };
    for (auto [argument, facts] : llvm::zip(block.getArguments(), arguments))
      known[argument] = facts;
    for (Operation &op : block.without_terminator()) {
      if (isa<LoopOp>(op))
        return emitError(op.getLoc(), "cannot change the batch size: nc.loop hides its constants");
      FailureOr<FactsList> results = isa<func::CallOp, GradOp, LaunchOp>(op)
                                         ? call(&op, factsOf(op))
                                         : apply(&op, factsOf(op));
      if (failed(results))
        return failure();
      for (auto [result, facts] : llvm::zip(op.getResults(), *results))
        known[result] = facts;
    }
    return factsOf(block.back());
  }

  /// For a value that no later division by a count can turn into a mean.
  LogicalResult settle(const Facts &facts) const {
    return facts.degree != 0 && facts.suspect ? refuse(facts.suspect.op, facts.sum) : success();
  }

private:
  LogicalResult refuse(Operation *op, Operation *sum) const {
    InFlightDiagnostic error = emitError(op->getLoc(), "cannot change the batch size: ")
                               << op->getName() << " applies a constant that may hold the old "
                               << "batch size, " << rows << "; count the elements of an input, or "
                               << "make the constant a hyperparameter";
    error.attachNote(sum->getLoc()) << "the batch is summed here";
    return error;
  }

  /// Whether the number or its inverse is a multiple of the rows, their root, or one row fewer.
  bool resemblesBatch(std::optional<double> number) const {
    if (!number || *number == 0 || rows < 2)
      return false;
    double size = std::max(std::abs(*number), 1 / std::abs(*number));
    auto n = static_cast<double>(rows);
    return (size < 1e4 * n && isNear(size, std::round(size / n) * n)) ||
           isNear(size, std::sqrt(n)) || (rows > 2 && isNear(size, n - 1));
  }

  /// Whether a factor on a mean turns it back into a sum, or is Bessel's correction.
  bool undoesMean(double factor) const {
    auto n = static_cast<double>(rows);
    return rows > 2 && (isNear(factor, n) || isNear(factor, n / (n - 1)));
  }

  FailureOr<FactsList> call(Operation *op, const FactsList &in) {
    auto name =
        cast<FlatSymbolRefAttr>(*op->getInherentAttr(isa<LaunchOp>(op) ? "kernel" : "callee"));
    auto grad = dyn_cast<GradOp>(op);
    // A sum that only serves to give each row its gradient, as for a custom backward, is no mean.
    // What scaled the operands then scales those gradients.
    bool isPerRow = grad && op->getResult(0).use_empty() &&
                    llvm::all_of(grad.getWrt(), [&](int64_t i) { return in[i].axis != NoAxis; }) &&
                    llvm::all_of(in, [](const Facts &x) { return x.degree == 0; });
    FactsList arguments = in;
    Facts outer;
    for (Facts &x : arguments)
      if (isPerRow)
        inherit(outer, {.suspect = std::exchange(x.suspect, {})});
    FailureOr<FactsList> results =
        run(symbols.lookup<func::FuncOp>(name.getAttr()).front(), arguments);
    if (failed(results) || !grad)
      return results;
    Facts loss = results->front();
    if (failed(settle(loss)))
      return failure();
    for (int64_t argument : grad.getWrt()) {
      Facts gradient{.axis = in[argument].axis, .suspect = outer.suspect};
      gradient.degree = loss.degree - in[argument].degree - (gradient.axis != NoAxis && loss.sum);
      // An optimizer's constants are free to meet the gradient of a mean.
      if (gradient.degree != 0)
        gradient.sum = loss.sum ? loss.sum : in[argument].sum;
      results->push_back(gradient);
    }
    return results;
  }

  static Facts foldConstants(Operation *op, const FactsList &in) {
    Facts facts{.isConstant = true};
    Value result = op->getResult(0);
    facts.isMask =
        typeOf(result).getElementType().isInteger(1) || (copiesElements(op) && in[0].isMask);
    if (isa<ConstantOp>(op)) {
      facts.number = splatValue(result);
    } else if (op->hasTrait<Pointwise>() && llvm::all_of(in, [](auto &x) { return x.number; })) {
      auto elements = llvm::map_to_vector(in, [](const Facts &x) { return Elements{*x.number}; });
      facts.number =
          evaluate(op, llvm::to_vector(llvm::make_pointer_range(std::as_const(elements))), {})[0];
    } else if (isView(op)) {
      facts.number = in[0].number;
    }
    return facts;
  }

  FailureOr<FactsList> apply(Operation *op, const FactsList &in) {
    if (!isa<RandomOp>(op) && llvm::all_of(in, [](const Facts &x) { return x.isConstant; }))
      return FactsList(op->getNumResults(), foldConstants(op, in));
    FailureOr<Facts> facts = combine(op, in);
    if (failed(facts))
      return failure();
    FactsList results(op->getNumResults(), *facts);
    if (isa<LinearCrossEntropyGradOp>(op))
      results[0] = {};
    const Facts *carrier = llvm::find_if(in, [](const Facts &x) { return x.axis != NoAxis; });
    if (carrier == in.end())
      return results;
    // The batch has been followed through these ops before.
    AxisMap cut = *cutByOperand(op, carrier - in.begin(), carrier->axis, rows);
    for (auto [result, axis] : llvm::zip(results, cut.results)) {
      result.axis = axis;
      if (axis == NoAxis)
        result.sum = op;
      if (axis == NoAxis && ++result.degree == 0)
        result.suspect = {};
    }
    return results;
  }

  /// What an op makes of its operands, but for a sum over the batch.
  FailureOr<Facts> combine(Operation *op, const FactsList &in) {
    if (isa<MulOp, DivOp, MatmulOp>(op))
      return multiply(op, in[0], in[1]);
    if (isa<AddOp, SubOp, MaxOp, MinOp, ConcatOp>(op))
      return add(op, in);
    if (isa<SelectOp>(op))
      return add(op, ArrayRef(in).drop_front());
    if (isa<UpdateOp>(op))
      return add(op, ArrayRef(in).drop_back());
    if (isa<ScatterAddOp, ScatterOp>(op))
      return add(op, {in[0], in[2]});
    // A gradient is linear in the one that it starts from.
    if (isa<LinearCrossEntropyGradOp, AttentionGradOp>(op))
      return multiply(op, {}, in[isa<AttentionGradOp>(op) ? 5 : 3]);
    if (copiesElements(op) || isa<ReduceOp, CumsumOp, RopeOp>(op))
      return raise(in[0], 1);
    if (isa<SqrtOp, RsqrtOp>(op))
      return raise(in[0], isa<SqrtOp>(op) ? 0.5 : -0.5);
    if (isa<PowOp>(op) && in[1].number)
      return raise(in[0], *in[1].number);
    // The sign of a difference.
    if (isa<CompareOp>(op)) {
      FailureOr<Facts> difference = add(op, in);
      return failed(difference) ? difference : distort(op, {*difference});
    }
    return distort(op, in);
  }

  static Facts raise(const Facts &x, double power) {
    return {.degree = x.degree * power, .sum = x.sum, .suspect = x.suspect};
  }

  /// Keeps the likelier suspect, and the later sum.
  static void inherit(Facts &facts, const Facts &x) {
    if (x.suspect && (!facts.suspect || x.suspect.resemblesBatch))
      facts.suspect = x.suspect;
    if (x.sum && (!facts.sum || x.degree != 0))
      facts.sum = x.sum;
  }

  FailureOr<Facts> multiply(Operation *op, const Facts &a, const Facts &b) {
    bool divides = isa<DivOp>(op);
    Facts facts{.degree = divides ? a.degree - b.degree : a.degree + b.degree};
    inherit(facts, a);
    inherit(facts, b);
    if (facts.degree == 0 && a.degree != 0)
      facts.suspect = {};
    const Facts &factor = a.isConstant ? a : b;
    double size = std::abs(factor.number.value_or(2));
    if (!factor.isConstant || factor.isMask || size == 0 || size == 1)
      return facts;
    Suspect own{op, resemblesBatch(factor.number)};
    bool isMean = facts.sum && facts.degree == 0 && factor.number;
    if ((facts.degree > 0 && own.resemblesBatch) ||
        (isMean && undoesMean(divides && b.isConstant ? 1 / size : size)))
      return refuse(op, facts.sum);
    inherit(facts, {.suspect = own});
    return facts;
  }

  FailureOr<Facts> add(Operation *op, ArrayRef<Facts> terms) {
    Facts facts;
    bool allScaled = true;
    for (const Facts &term : terms) {
      if (std::abs(term.degree) > std::abs(facts.degree))
        facts.degree = term.degree;
      allScaled &= term.isConstant || term.suspect;
    }
    for (Facts term : terms) {
      // No one count makes a mean of terms that grow differently.
      bool differs = llvm::any_of(terms, [&](const Facts &other) {
        return !other.isConstant && other.degree != term.degree;
      });
      if (differs && failed(settle(term)))
        return failure();
      // A factor on one term of a row, or on a mean, is most likely a part of the model.
      if (term.degree == 0 && (facts.degree != 0 || (!allScaled && !term.suspect.resemblesBatch)))
        term.suspect = {};
      inherit(facts, term);
    }
    for (const Facts &term : terms) {
      if (!term.isConstant || facts.degree <= 0)
        continue;
      double size = std::abs(term.number.value_or(2));
      if (size > 1 && resemblesBatch(term.number))
        return refuse(op, facts.sum);
      // As in max(count, 1), count - 1 and count + eps.
      if (size != 1 && size > 1e-3)
        inherit(facts, {.suspect = {op}});
    }
    return facts;
  }

  /// Any other op: a constant factor on its operand is none on its result.
  FailureOr<Facts> distort(Operation *op, const FactsList &in) const {
    Facts facts;
    for (const Facts &x : in) {
      if (failed(settle(x)))
        return failure();
      // It still changes with the batch, as log(sum) does.
      if (x.degree != 0 && !isa<CompareOp, TopkOp, LayerNormOp, RmsNormOp, L2NormOp>(op))
        facts = {.degree = 1, .sum = x.sum};
    }
    return facts;
  }

  const SymbolTable &symbols;
  int64_t rows;
};

} // namespace

LogicalResult refuseBatchConstants(func::FuncOp entry, const SymbolTable &symbols) {
  auto [axes, rows] = batchAxesOf(entry);
  Analysis analysis(symbols, rows);
  FailureOr<FactsList> results =
      analysis.run(entry.front(),
                   llvm::map_to_vector<4>(axes, [](int64_t axis) { return Facts{.axis = axis}; }));
  return success(succeeded(results) && llvm::all_of(*results, [&](const Facts &result) {
                   return succeeded(analysis.settle(result));
                 }));
}

} // namespace nc
