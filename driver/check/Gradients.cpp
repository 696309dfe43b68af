#include "driver/check/Gradients.h"

#include "passes/graph/GraphPipeline.h"
#include "runtime/support/Error.h"

#include <random>

using namespace mlir;

namespace nc {

static constexpr StringLiteral DerivedName = "nc.derived";

/// Copies the functions that `user` leads to into `target`, as private ones.
static void copyCallees(Operation *user, SymbolTable &source, SymbolTable &target) {
  user->walk([&](Operation *op) {
    if (!isa<func::CallOp, GradOp, LaunchOp>(op))
      return;
    StringRef key = isa<LaunchOp>(op) ? "kernel" : "callee";
    StringAttr name = cast<FlatSymbolRefAttr>(*op->getInherentAttr(key)).getAttr();
    if (target.lookup(name))
      return;
    func::FuncOp copy = source.lookup<func::FuncOp>(name).clone();
    copy.setPrivate();
    target.insert(copy);
    copyCallees(copy, source, target);
  });
}

func::FuncOp GradientInterpreter::derive(GradOp op) {
  OwningOpRef<ModuleOp> &module = derived[op];
  if (!module) {
    module = ModuleOp::create(op.getLoc());
    SymbolTable source(op->getParentOfType<ModuleOp>()), target(*module);
    copyCallees(op, source, target);
    auto builder = OpBuilder::atBlockEnd(module->getBody());
    auto function =
        func::FuncOp::create(builder, op.getLoc(), DerivedName,
                             builder.getFunctionType(op.getOperandTypes(), op.getResultTypes()));
    builder.setInsertionPointToEnd(function.addEntryBlock());
    Operation *copy = builder.clone(*op);
    copy->setOperands(function.getArguments());
    func::ReturnOp::create(builder, op.getLoc(), copy->getResults());

    PassManager manager(op.getContext());
    addReferencePipeline(manager);
    if (failed(manager.run(*module)))
      throw Error("cannot differentiate @" + op.getCallee().str());
  }
  return module->lookupSymbol<func::FuncOp>(DerivedName);
}

std::vector<Elements> GradientInterpreter::run(func::FuncOp function,
                                               std::vector<Elements> arguments,
                                               InterpreterOptions options,
                                               std::vector<GradientCall> *calls) {
  options.gradient = [&](GradOp op, std::vector<Elements> inputs) {
    if (calls && llvm::none_of(*calls, [&](const GradientCall &call) { return call.op == op; }))
      calls->push_back({op, inputs});
    return interpret(derive(op), std::move(inputs), options);
  };
  return interpret(function, std::move(arguments), options);
}

namespace {

/// Compares a gradient with the slope of its function along random directions.
class SlopeTest {
public:
  SlopeTest(GradientInterpreter &interpreter, const GradientCall &call,
            std::vector<Elements> gradients)
      : interpreter(interpreter), op(call.op), arguments(call.arguments),
        gradients(std::move(gradients)),
        function(SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr())) {
    value = valueAt(arguments);
  }

  /// Moves the arguments of these gradients together. A wrong gradient fails at any step size,
  /// while a right one may fail at one, through curvature or rounding.
  SlopeVerdict test(ArrayRef<size_t> group) {
    SlopeVerdict best{Outcome::Wrong, ""};
    for (double step : {1e-6, 1e-8, 1e-4}) {
      if (SlopeVerdict verdict = test(group, step); verdict.outcome <= best.outcome)
        best = std::move(verdict);
      if (best.outcome == Outcome::Ok)
        break;
    }
    return best;
  }

private:
  /// To the gradient, what `nc.stop_gradient` gives is a constant. So it keeps its first value.
  double valueAt(std::vector<Elements> point) {
    size_t next = 0;
    InterpreterOptions options{.roundsBf16 = false};
    options.atStopGradient = [&](Elements &elements) {
      if (next == stopped.size())
        stopped.push_back(elements);
      elements = stopped[next++];
    };
    return interpreter.run(function, std::move(point), options).front().front();
  }

  static double lengthOf(const Elements &elements) {
    return std::sqrt(std::inner_product(elements.begin(), elements.end(), elements.begin(), 0.0));
  }

  SlopeVerdict test(ArrayRef<size_t> group, double step) {
    double longest = 0, expected = 0;
    for (size_t i : group)
      longest = std::max(longest, lengthOf(gradients[i]));
    std::vector<Elements> ahead = arguments, behind = arguments;
    for (size_t i : group) {
      // A small gradient moves further, so that a large one does not hide it.
      double length = lengthOf(gradients[i]);
      double weight = length > 0 ? std::min(longest / length, 100.0) : 1;
      int64_t argument = op.getWrt()[i];
      for (size_t j = 0; j < gradients[i].size(); ++j) {
        double direction = weight * uniform(engine);
        expected += direction * gradients[i][j];
        ahead[argument][j] += step * direction;
        behind[argument][j] -= step * direction;
      }
    }
    double after = (valueAt(std::move(ahead)) - value) / step;
    double before = (value - valueAt(std::move(behind))) / step;
    double slope = (before + after) / 2;
    if (!std::isfinite(slope))
      return {Outcome::Untested,
              "has no finite differences: its function is not finite at these arguments"};
    // At a kink the two sides differ, and either is right. The rules hold constants in f32.
    double kink = std::abs(after - before), rounding = 1e-7 * (1 + std::abs(value));
    if (!(std::abs(slope - expected) <= kink + 1e-4 * longest + rounding))
      return {Outcome::Wrong,
              llvm::formatv("along a random direction it gives a slope of {0:e6}, but finite "
                            "differences give {1:e6}",
                            expected, slope)};
    if (longest > 0 ? kink + rounding > 1e-2 * longest : kink > rounding)
      return {Outcome::Untested, "has ill-conditioned finite differences at these arguments"};
    return {Outcome::Ok, "agrees with finite differences"};
  }

  GradientInterpreter &interpreter;
  GradOp op;
  const std::vector<Elements> &arguments;
  std::vector<Elements> gradients;
  func::FuncOp function;
  std::vector<Elements> stopped;
  double value = 0;
  std::mt19937_64 engine;
  std::uniform_real_distribution<double> uniform{-1, 1};
};

} // namespace

SlopeVerdict GradientInterpreter::testSlopes(const GradientCall &call) {
  GradOp op = call.op;
  size_t count = op.getWrt().size();
  std::vector<Elements> gradients = run(derive(op), call.arguments, {.roundsBf16 = false});
  gradients.erase(gradients.begin(), gradients.end() - static_cast<ptrdiff_t>(count));
  SlopeTest slopes(*this, call, std::move(gradients));

  // Each test runs the function twice, so a model's many parameters share a few.
  constexpr size_t Groups = 4;
  SlopeVerdict worst{Outcome::Ok, "agrees with finite differences"};
  for (size_t first = 0; first < std::min(count, Groups); ++first) {
    SmallVector<size_t> group;
    for (size_t i = first; i < count; i += Groups)
      group.push_back(i);
    SlopeVerdict together = slopes.test(group);
    if (together.outcome == Outcome::Untested)
      worst = together;
    if (together.outcome != Outcome::Wrong)
      continue;
    for (size_t i : group) {
      SlopeVerdict alone = slopes.test(i);
      if (alone.outcome == Outcome::Wrong)
        return {Outcome::Wrong,
                llvm::formatv("is wrong for argument {0}: {1}", op.getWrt()[i], alone.text)};
      if (alone.outcome == Outcome::Untested)
        worst = alone;
    }
  }
  return worst;
}

} // namespace nc
