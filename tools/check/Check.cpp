#include "tools/check/Check.h"

#include "dialect/Verify.h"
#include "passes/GraphPipeline.h"
#include "runtime/Error.h"
#include "runtime/Machine.h"
#include "runtime/Pages.h"
#include "runtime/Session.h"
#include "tools/Driver.h"
#include "tools/Inspect.h"
#include "tools/InterpreterMemory.h"
#include "tools/Model.h"
#include "tools/StableHlo.h"
#include "tools/Stopwatch.h"
#include "tools/check/Reference.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace nc {
namespace {

constexpr StringLiteral AutodiffPass = "nc-autodiff";
constexpr StringLiteral QuantizePass = "nc-quantize-fp8";

bool isRight(const std::vector<Verdict> &verdicts) {
  return llvm::none_of(verdicts, [](const Verdict &verdict) { return verdict.wrong; });
}

std::string positionOf(int64_t index, ArrayRef<int64_t> shape) {
  Shape position(shape);
  for (int64_t &size : llvm::reverse(position))
    size = std::exchange(index, index / size) % size;
  return llvm::formatv("[{0}]", llvm::make_range(position.begin(), position.end()));
}

void report(const Reference &reference, const std::vector<Elements> &actual,
            const std::vector<Verdict> &verdicts) {
  func::FuncOp entry = reference.entry;
  for (auto [i, verdict] : llvm::enumerate(verdicts)) {
    llvm::outs() << llvm::formatv("  {0,-5} {1}: ", verdict.wrong ? "WRONG" : "ok",
                                  resultName(entry, i));
    if (verdict.wrong)
      llvm::outs() << llvm::formatv(
          "{0} of {1} elements; at {2} expected {3:e7}, but got {4:e7}", verdict.wrong,
          actual[i].size(),
          positionOf(verdict.worst, cast<ShapedType>(entry.getResultTypes()[i]).getShape()),
          reference.results[i][verdict.worst], actual[i][verdict.worst]);
    else
      llvm::outs() << llvm::formatv("error {0:e1}", verdict.error);
    llvm::outs() << llvm::formatv(", tolerance {0:e1}", verdict.tolerance);
    if (verdict.undefined)
      llvm::outs() << llvm::formatv("; {0} of {1} elements are undefined at these arguments",
                                    verdict.undefined, actual[i].size());
    llvm::outs() << "\n";
  }
}

/// The function of `module` with the name and the type of `entry`, or null.
func::FuncOp counterpart(ModuleOp module, func::FuncOp entry) {
  auto function = module.lookupSymbol<func::FuncOp>(entry.getName());
  return function && function.getFunctionType() == entry.getFunctionType() ? function : nullptr;
}

CompileOptions forPasses(CompileOptions options) {
  // The passes need a processor, even if their result is only interpreted.
  if (options.target == "reference")
    options.target = "cpu";
  options.verifyEach = true;
  return options;
}

void refuseIfTooLarge(ModuleOp module) {
  // The reference keeps its arguments and results beside those of the run that it is compared with.
  constexpr uint64_t Copies = 4;
  OwningOpRef<ModuleOp> expanded = module.clone();
  PassManager manager(module.getContext());
  addReferencePipeline(manager);
  if (failed(manager.run(*expanded)))
    throw Error("");
  for (auto entry : expanded->getOps<func::FuncOp>()) {
    uint64_t bytes = bytesToInterpret(entry);
    for (Value port : llvm::concat<Value>(ValueRange(entry.getArguments()),
                                          ValueRange(entry.front().back().getOperands())))
      bytes += Copies * sizeof(double) * sizeOf(port);
    if (uint64_t available = availableMemory(); bytes > available)
      throw Error("not enough memory: checking " + entry.getName().str() + " in f64 needs " +
                  formatBytes(bytes) + ", but " + formatBytes(available) +
                  " are available; try a smaller batch_size or model");
  }
}

class Checker {
public:
  Checker(const std::string &model, const CompileOptions &compile, const CheckOptions &options)
      : options(options), threads(compile.threads), driver(forPasses(compile)),
        source(driver.load(model)), resized(source->clone()), lowered(source->clone()) {
    driver.resize(*resized);
    refuseIfTooLarge(*resized);
    auto keepStages = [&](StringRef pass, ModuleOp after) {
      if (pass == QuantizePass)
        quantized = after.clone();
      if (pass == AutodiffPass)
        derived = after.clone();
    };
    if (compile.target == "reference")
      driver.lower(*lowered, keepStages);
    else
      artifact = driver.compile(*lowered, keepStages);
    if (compile.timing)
      llvm::errs() << driver.stopwatch().table();
  }

  void run() {
    std::vector<std::string> wrong;
    size_t count = 0;
    for (auto entry : resized->getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      ++count;
      if (!check(entry))
        wrong.push_back("@" + entry.getName().str());
      llvm::outs().flush();
    }
    if (!wrong.empty())
      throw Error("wrong numbers in " + llvm::join(wrong, ", "));
    llvm::outs() << count << (count == 1 ? " entry matches" : " entries match")
                 << " the reference\n";
  }

private:
  struct Stage {
    std::string pass;
    OwningOpRef<ModuleOp> module;
  };

  bool readsBf16() {
    auto type = configOf(*source).getAs<StringAttr>("dtype");
    return type && type != "f32";
  }

  bool check(func::FuncOp entry) {
    llvm::outs() << "@" << entry.getName() << "\n";
    Reference reference(quantized ? counterpart(*quantized, entry) : entry, options.seed,
                        readsBf16(), driver.options().target == "cuda");
    if (derived && !quantized && !reference.gradientCalls.empty())
      reference.derived = counterpart(*derived, entry);
    bool gradientsAreRight = true;
    if (options.finiteDifferences && quantized) {
      Reference unrounded(entry, options.seed, true);
      gradientsAreRight = checkGradients(unrounded);
    } else if (options.finiteDifferences) {
      gradientsAreRight = checkGradients(reference);
    }
    std::vector<Elements> actual = artifact ? execute(reference) : interpret(*lowered, reference);
    std::vector<Verdict> verdicts = reference.judge(actual);
    report(reference, actual, verdicts);
    if (!isRight(verdicts))
      llvm::outs() << "  " << findCulprit(reference) << "\n";
    return gradientsAreRight && isRight(verdicts);
  }

  static bool checkGradients(Reference &reference) {
    bool areRight = true;
    for (GradientCall &call : reference.gradientCalls) {
      SlopeVerdict verdict = reference.interpreter.testSlopes(call);
      llvm::outs() << llvm::formatv("  {0,-5} the gradient of @{1} {2}\n",
                                    verdict.isWrong ? "WRONG" : "ok", call.op.getCallee(),
                                    verdict.text);
      areRight &= !verdict.isWrong;
    }
    return areRight;
  }

  static std::vector<Elements> interpret(ModuleOp module, Reference &reference) {
    return GradientInterpreter().run(counterpart(module, reference.entry), reference.arguments);
  }

  std::vector<Elements> execute(Reference &reference) {
    const Entry &entry = *llvm::find_if(artifact->entries, [&](const Entry &candidate) {
      return candidate.name == reference.entry.getName();
    });
    Session session(*artifact,
                    artifact->target == "stablehlo"
                        ? createXlaExecutor(*artifact, driver.options().arch)
                        : createExecutor(*artifact, {.threads = threads, .poisonArena = true}));
    for (auto [index, info, elements] : llvm::enumerate(entry.arguments, reference.arguments)) {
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

  std::string findCulprit(Reference &reference) {
    if (stages.empty()) {
      OwningOpRef<ModuleOp> module = source->clone();
      driver.lower(*module, [&](StringRef pass, ModuleOp after) {
        if (pass == QuantizePass)
          firstComparable = stages.size();
        stages.push_back({pass.str(), after.clone()});
      });
    }
    for (auto [i, stage] : llvm::enumerate(stages))
      if (i >= firstComparable && counterpart(*stage.module, reference.entry) &&
          !isRight(reference.judge(interpret(*stage.module, reference))))
        return llvm::formatv("the first pass to change the numbers is {0}, number {1} of {2}",
                             stage.pass, i + 1, stages.size());
    return "every pass keeps the numbers, so the fault is in code generation or the memory plan";
  }

  CheckOptions options;
  int64_t threads;
  Driver driver;
  OwningOpRef<ModuleOp> source;
  /// The source at the config's batch size, which is the reference.
  OwningOpRef<ModuleOp> resized;
  /// With FP8 this is the reference instead, since the scales depend on how the batch was split.
  OwningOpRef<ModuleOp> quantized;
  OwningOpRef<ModuleOp> derived, lowered;
  /// Empty if the lowered module is interpreted instead.
  std::optional<Artifact> artifact;
  /// Made at the first mismatch.
  std::vector<Stage> stages;
  size_t firstComparable = 0;
};

} // namespace

void checkModel(const std::string &model, const CompileOptions &compile,
                const CheckOptions &check) {
  refuseDumpOver(compile, model);
  Checker(model, compile, check).run();
}

} // namespace nc
