#include "driver/Inspect.h"

#include "driver/Messages.h"
#include "driver/ModuleText.h"
#include "driver/Stopwatch.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

namespace nc {
namespace {

/// The prefix that all our passes share may be left out.
bool names(StringRef given, StringRef pass) {
  return given == pass || (pass.consume_front("nc-") && given == pass);
}

} // namespace

class Inspector::Instrumentation : public PassInstrumentation {
public:
  explicit Instrumentation(Inspector &inspector) : inspector(inspector) {}

  void runAfterPass(Pass *pass, Operation *op) override {
    auto module = dyn_cast<ModuleOp>(op);
    if (!module || inspector.error)
      return;
    try {
      inspector.afterPass(pass->getArgument(), module);
    } catch (const std::exception &) {
      inspector.error = std::current_exception();
    }
  }

  /// A pass that refuses its input has said why. One that breaks the IR has not said who it is.
  void runAfterPassFailed(Pass *pass, Operation *op) override {
    if (!inspector.options.verifyEach)
      return;
    ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
    if (failed(verify(op)))
      llvm::errs() << "ncc: note: the IR is invalid after " << pass->getArgument() << "\n";
  }

private:
  Inspector &inspector;
};

Inspector::Inspector(PassManager &manager, const CompileOptions &options, Stopwatch &stopwatch,
                     PassHook hook, DumpWriter *dumps, size_t skipped, int64_t firstNumber)
    : options(options), stopwatch(stopwatch), hook(std::move(hook)), dumps(dumps), skipped(skipped),
      point{.number = firstNumber - 1,
            .passesLeft = static_cast<int64_t>(manager.size() - skipped)} {
  std::vector<std::string> passes;
  for (Pass &pass : llvm::drop_begin(manager.getPasses(), skipped))
    if (!llvm::is_contained(passes, pass.getArgument()))
      passes.push_back(pass.getArgument().str());
  for (const std::string &given : options.printAfter)
    if (llvm::none_of(passes, [&](StringRef pass) { return names(given, pass); }))
      throw UsageError(unknownName("pass", given, passes) + " (--timing lists those that run)");

  manager.addInstrumentation(std::make_unique<Instrumentation>(*this));
}

void Inspector::afterPass(StringRef pass, ModuleOp module) {
  if (skipped > 0) {
    --skipped;
    return;
  }
  stopwatch.lap(pass);
  point = {pass.str(), point.number + 1, point.passesLeft - 1};
  hook(pass, module);
  bool prints = options.printAfterAll || llvm::any_of(options.printAfter, [&](StringRef given) {
                  return names(given, pass);
                });
  if (!prints && !dumps)
    return;

  std::string text = printModule(module, Origins::All);
  // With --split-input-file, ncc-opt takes the whole stream apart at these lines, unless one is the
  // very first.
  if (prints)
    llvm::errs() << "\n// -----// IR Dump After " + pass.str() + " //----- //\n" + text;
  if (dumps)
    dumps->write(point, module, text);
  stopwatch.lap("printing");
}

void Inspector::finish() const {
  if (error)
    std::rethrow_exception(error);
}

} // namespace nc
