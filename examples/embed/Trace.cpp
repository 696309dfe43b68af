// Prints a module that fits a line to eight points by gradient descent.
#include "frontend/Tracer.h"

using namespace nc::trace;

static Tensor squaredError(const Scope &weights, Tensor x, Tensor y) {
  Tensor error = weights["slope"] * x + weights["intercept"] - y;
  return mean(error * error, 0);
}

static void trainStep(Entry &step) {
  Scope weights;
  for (const char *name : {"slope", "intercept"})
    weights.add(name, step.parameter(name, {}));
  Tensor x = step.batch("x", {8});
  Tensor y = step.batch("y", {8});
  Tensor rate = step.hyperparameter("learning_rate", 0.25);

  auto [results, gradients] = differentiate("squared_error", squaredError, weights, x, y);
  step.result("loss", results[0]);
  for (const auto &[name, weight] : weights)
    step.result(name, weight - rate * gradients[name]);
}

int main() {
  mlir::MLIRContext context;
  auto module = traceModule(context, [] { entry("train_step", trainStep); });
  if (!module) {
    llvm::errs() << llvm::toString(module.takeError()) << "\n";
    return 1;
  }
  (*module)->print(llvm::outs());
}
