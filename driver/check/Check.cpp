#include "driver/check/Check.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"
#include "driver/Driver.h"
#include "driver/Inspect.h"
#include "driver/InterpreterMemory.h"
#include "driver/Model.h"
#include "driver/Stopwatch.h"
#include "driver/check/Findings.h"
#include "passes/graph/GraphPipeline.h"
#include "runtime/Machine.h"
#include "runtime/Session.h"
#include "runtime/support/Error.h"
#include "runtime/support/Pages.h"
#include "runtime/xla/XlaExecutor.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;

namespace nc {
namespace {

constexpr StringLiteral AutodiffPass = "nc-autodiff";
constexpr StringLiteral QuantizePass = "nc-quantize-fp8";
/// An entry that takes less memory than this to interpret is run at more scales.
constexpr uint64_t CheapBytes = 1 << 18;

/// The function of `module` with the name and the type of `entry`, or null.
func::FuncOp counterpart(ModuleOp module, func::FuncOp entry) {
  auto function = module.lookupSymbol<func::FuncOp>(entry.getName());
  return function && function.getFunctionType() == entry.getFunctionType() ? function : nullptr;
}

CompileOptions forPasses(CompileOptions options) {
  // The passes need a processor, even if their result is only interpreted.
  if (targetOf(options).interprets())
    options.target = CompileOptions().target;
  options.verifyEach = true;
  return options;
}

/// The memory that checking each entry takes. Throws if the machine lacks it.
llvm::StringMap<uint64_t> measureEntries(ModuleOp module) {
  // The reference keeps its arguments and results beside those of the run that it is compared with.
  constexpr uint64_t Copies = 4;
  OwningOpRef<ModuleOp> expanded = module.clone();
  PassManager manager(module.getContext());
  addReferencePipeline(manager);
  if (failed(manager.run(*expanded)))
    throw Error("");
  llvm::StringMap<uint64_t> sizes;
  for (auto entry : expanded->getOps<func::FuncOp>()) {
    uint64_t &bytes = sizes[entry.getName()] = bytesToInterpret(entry);
    for (Value port : llvm::concat<Value>(ValueRange(entry.getArguments()),
                                          ValueRange(entry.front().back().getOperands())))
      bytes += Copies * sizeof(double) * sizeOf(port);
    if (uint64_t available = availableMemory(); bytes > available)
      throw Error("not enough memory: checking " + entry.getName().str() + " in f64 needs " +
                  formatBytes(bytes) + ", but " + formatBytes(available) +
                  " are available; try a smaller batch_size or model");
  }
  return sizes;
}

/// The numbers that ops of `before` read, and that fewer ops of `after` do.
std::vector<double> droppedConstants(ModuleOp before, ModuleOp after) {
  auto collect = [](ModuleOp module) {
    std::multiset<double> numbers;
    module.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (std::optional<double> number = splatValue(operand); number && std::isfinite(*number))
          numbers.insert(*number);
    });
    return numbers;
  };
  std::vector<double> dropped;
  std::ranges::set_difference(collect(before), collect(after), std::back_inserter(dropped));
  dropped.erase(llvm::unique(dropped), dropped.end());
  return dropped;
}

/// Runs one entry of an artifact on the interpreter's kind of tensors.
class Runner {
public:
  Runner(const Artifact &artifact, StringRef name, const CompileOptions &options)
      : entry(*llvm::find_if(artifact.entries,
                             [&](const Entry &candidate) { return candidate.name == name; })),
        session(artifact,
                targetOf(options).exports()
                    ? createXlaExecutor(artifact, options.arch)
                    : createExecutor(artifact, {.threads = options.threads, .poisonArena = true})) {
  }

  std::vector<Elements> run(const std::vector<Elements> &arguments) {
    for (auto [index, info, elements] : llvm::enumerate(entry.arguments, arguments)) {
      HostTensor tensor(info.type, info.shape);
      for (size_t i = 0; i < elements.size(); ++i)
        storeElement(info.type, tensor.bytes.data(), i, elements[i]);
      session.set(entry, index, tensor.view());
    }
    session.run(entry);
    std::vector<Elements> results;
    for (auto [index, info] : llvm::enumerate(entry.results)) {
      const char *bytes = session.result(entry, index).bytes.data();
      Elements &elements = results.emplace_back(product(info.shape));
      for (size_t i = 0; i < elements.size(); ++i)
        elements[i] = loadElement(info.type, bytes, i);
    }
    return results;
  }

private:
  const Entry &entry;
  Session session;
};

class Checker {
public:
  Checker(const std::string &model, const CompileOptions &compile, const CheckOptions &options)
      : options(options), driver(forPasses(compile)), source(driver.load(model)),
        resized(source->clone()), lowered(source->clone()) {
    // The reference has no counterpart of what passes between the halves of a split entry.
    for (ModuleOp module : {*source, *lowered})
      for (auto entry : module.getOps<func::FuncOp>())
        entry->removeDiscardableAttr(attr::ForwardResults);
    driver.resize(*resized);
    sizes = measureEntries(*resized);
    OwningOpRef<ModuleOp> previous =
        compile.ruleFiles.empty() && compile.pluginFiles.empty() ? nullptr : source->clone();
    OperationFingerPrint fingerprint(*lowered);
    auto keepStages = [&](StringRef pass, ModuleOp after) {
      if (pass == QuantizePass)
        quantized = after.clone();
      if (pass == AutodiffPass)
        derived = after.clone();
      ++passCount;
      // Users' rules run only before autodiff.
      if (!previous || derived)
        return;
      OperationFingerPrint before = std::exchange(fingerprint, OperationFingerPrint(after));
      if (driver.isUsersPass(pass) && before != fingerprint)
        rewrites.push_back({pass.str(), passCount, std::move(previous), after.clone()});
      previous = after.clone();
    };
    if (targetOf(compile).interprets())
      driver.lower(*lowered, keepStages);
    else
      artifact = driver.compile(*lowered, keepStages);
    if (compile.timing)
      llvm::errs() << driver.stopwatch().table();
  }

  void run() {
    Summary summary;
    for (auto entry : resized->getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      llvm::outs() << "@" << entry.getName() << "\n";
      std::optional<Findings> faults = findFaultOfRules(entry);
      summary.add(faults ? *faults : check(entry));
      llvm::outs().flush();
    }
    summary.conclude(driver.unfiredRules());
  }

private:
  struct Stage {
    std::string pass;
    OwningOpRef<ModuleOp> module;
  };

  /// A run of users' rules, or a plugin's pass, that changed the module.
  struct Rewrite {
    std::string pass;
    size_t passNumber;
    OwningOpRef<ModuleOp> before, after;
  };

  Rounding roundingOfCode() {
    return {.allReadBf16 = driver.config().precision != Precision::F32,
            .storesBf16 = driver.target().storesBf16};
  }

  /// Rules are judged apart from the rest of the compile, whose bf16 would hide a small fault.
  std::optional<Findings> findFaultOfRules(func::FuncOp entry) {
    for (const Rewrite &rewrite : rewrites) {
      func::FuncOp before = counterpart(*rewrite.before, entry);
      func::FuncOp after = counterpart(*rewrite.after, entry);
      Oracle oracle(before, nullptr, options.seed, {.ignoresBf16 = true});
      Findings findings(before);
      for (const Draw &draw : drawsForRules(droppedConstants(*rewrite.before, *rewrite.after))) {
        Reference reference = oracle.at(draw);
        findings.add(draw,
                     reference.judge(oracle.interpreter.run(
                         after, reference.arguments, {.roundsBf16 = false, .roundsF32 = true})));
        if (findings.outcome() == Outcome::Wrong) {
          findings.print();
          llvm::outs() << "  " << blame(rewrite.pass, rewrite.passNumber) << "\n";
          return findings;
        }
      }
    }
    return std::nullopt;
  }

  Findings check(func::FuncOp entry) {
    Oracle oracle(quantized ? counterpart(*quantized, entry) : entry,
                  derived && !quantized ? counterpart(*derived, entry) : nullptr, options.seed,
                  roundingOfCode());
    Findings findings(entry);
    std::optional<Runner> runner;
    if (artifact)
      runner.emplace(*artifact, entry.getName(), driver.options());
    for (const Draw &draw : drawsForCode(entry, sizes.lookup(entry.getName()) < CheapBytes)) {
      Reference reference = oracle.at(draw);
      if (draw.isOrdinary && options.finiteDifferences && quantized) {
        Oracle unrounded(entry, nullptr, options.seed, {});
        checkGradients(unrounded, unrounded.at(draw), findings);
      } else if (draw.isOrdinary && options.finiteDifferences) {
        checkGradients(oracle, reference, findings);
      }
      std::vector<Verdict> verdicts = reference.judge(
          runner ? runner->run(reference.arguments) : interpret(*lowered, entry, reference));
      findings.add(draw, verdicts);
      if (!isRight(verdicts)) {
        findings.print();
        llvm::outs() << "  " << findCulprit(entry, reference) << "\n";
        return findings;
      }
    }
    findings.print();
    return findings;
  }

  static void checkGradients(Oracle &oracle, const Reference &reference, Findings &findings) {
    for (const GradientCall &call : reference.gradientCalls)
      findings.addSlopes(GradOp(call.op).getCallee(), oracle.interpreter.testSlopes(call));
  }

  static std::vector<Elements> interpret(ModuleOp module, func::FuncOp entry,
                                         const Reference &reference) {
    return GradientInterpreter().run(counterpart(module, entry), reference.arguments,
                                     {.roundsF32 = true});
  }

  std::string blame(StringRef pass, size_t number) const {
    return llvm::formatv("the first pass to change the numbers is {0}, number {1} of {2}", pass,
                         number, passCount);
  }

  std::string findCulprit(func::FuncOp entry, Reference &reference) {
    if (stages.empty()) {
      OwningOpRef<ModuleOp> module = source->clone();
      driver.lower(*module, [&](StringRef pass, ModuleOp after) {
        if (pass == QuantizePass)
          firstComparable = stages.size();
        stages.push_back({pass.str(), after.clone()});
      });
    }
    for (auto [i, stage] : llvm::enumerate(stages))
      if (i >= firstComparable && counterpart(*stage.module, entry) &&
          !isRight(reference.judge(interpret(*stage.module, entry, reference))))
        return blame(stage.pass, i + 1);
    return "every pass keeps the numbers, so the fault is in code generation or the memory plan";
  }

  CheckOptions options;
  Driver driver;
  OwningOpRef<ModuleOp> source;
  /// The source at the config's batch size, which is the reference.
  OwningOpRef<ModuleOp> resized;
  /// With FP8 this is the reference instead, since the scales depend on how the batch was split.
  OwningOpRef<ModuleOp> quantized;
  OwningOpRef<ModuleOp> derived, lowered;
  /// Empty if the lowered module is interpreted instead.
  std::optional<Artifact> artifact;
  llvm::StringMap<uint64_t> sizes;
  size_t passCount = 0;
  std::vector<Rewrite> rewrites;
  /// Made at the first mismatch.
  std::vector<Stage> stages;
  size_t firstComparable = 0;
};

} // namespace

void checkModel(const std::string &model, const CompileOptions &compile,
                const CheckOptions &check) {
  Checker(model, compile, check).run();
}

} // namespace nc
