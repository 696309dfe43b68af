#include "driver/Inspect.h"

#include "driver/Messages.h"
#include "driver/ModuleText.h"
#include "driver/Stopwatch.h"
#include "runtime/support/Files.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;
namespace fs = std::filesystem;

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
                     PassHook hook)
    : options(options), stopwatch(stopwatch), hook(std::move(hook)) {
  std::vector<std::string> passes;
  for (Pass &pass : manager.getPasses())
    if (!llvm::is_contained(passes, pass.getArgument()))
      passes.push_back(pass.getArgument().str());
  for (const std::string &given : options.printAfter)
    if (llvm::none_of(passes, [&](StringRef pass) { return names(given, pass); }))
      throw UsageError(unknownName("pass", given, passes) + " (--timing lists those that run)");

  std::error_code failure;
  if (!options.dumpDir.empty())
    fs::create_directories(options.dumpDir, failure);
  if (failure)
    throw Error("cannot make the folder " + options.dumpDir + ": " + failure.message());
  manager.addInstrumentation(std::make_unique<Instrumentation>(*this));
}

void Inspector::afterPass(StringRef pass, ModuleOp module) {
  stopwatch.lap(pass);
  ++passesRun;
  hook(pass, module);
  bool prints = options.printAfterAll || llvm::any_of(options.printAfter, [&](StringRef given) {
                  return names(given, pass);
                });
  if (!prints && options.dumpDir.empty())
    return;

  std::string text = printModule(module, Origins::All);
  // With --split-input-file, ncc-opt takes the whole stream apart at these lines, unless one is the
  // very first.
  if (prints)
    llvm::errs() << "\n// -----// IR Dump After " + pass.str() + " //----- //\n" + text;
  if (!options.dumpDir.empty())
    writeFile(llvm::formatv("{0}/{1,0+2}-{2}.mlir", options.dumpDir, passesRun, pass), text);
  stopwatch.lap("printing");
}

void Inspector::finish() const {
  if (error)
    std::rethrow_exception(error);
}

} // namespace nc
