#include "driver/Loader.h"

#include "codegen/Launches.h"
#include "dialect/interpreter/Interpreter.h"
#include "driver/Inspect.h"
#include "driver/InterpreterMemory.h"
#include "driver/Model.h"
#include "driver/ModuleText.h"
#include "driver/Stopwatch.h"
#include "runtime/Machine.h"
#include "runtime/cuda/Device.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/HostTensor.h"
#include "runtime/xla/XlaExecutor.h"

#include <malloc.h>

using namespace mlir;

namespace nc {
namespace {

/// A module and the context that it lives in.
struct LoweredModule {
  std::unique_ptr<Driver> driver;
  OwningOpRef<ModuleOp> module;
};

class ReferenceExecutor : public Executor {
public:
  explicit ReferenceExecutor(std::shared_ptr<LoweredModule> lowered)
      : lowered(std::move(lowered)) {}

  uint64_t bytesToPrepare(const Entry &entry) const override {
    return bytesToInterpret(functionOf(entry));
  }

  void run(const Entry &entry, std::span<void *const> ports) override {
    std::vector<Elements> arguments;
    for (auto [info, port] : llvm::zip(entry.arguments, ports)) {
      Elements &elements = arguments.emplace_back(elementCount(info.shape));
      for (size_t i = 0; i < elements.size(); ++i)
        elements[i] = loadElement(info.type, port, i);
    }
    std::vector<Elements> results = interpret(functionOf(entry), std::move(arguments));
    for (auto [info, port, elements] :
         llvm::zip(entry.results, ports.subspan(entry.arguments.size()), results))
      for (size_t i = 0; i < elements.size(); ++i)
        storeElement(info.type, port, i, elements[i]);
  }

private:
  func::FuncOp functionOf(const Entry &entry) const {
    return lowered->module->lookupSymbol<func::FuncOp>(entry.name);
  }

  std::shared_ptr<LoweredModule> lowered;
};

/// Takes `driver` over.
LoadedModel interpreted(std::unique_ptr<Driver> &driver, const Model &model, Source source) {
  OwningOpRef<ModuleOp> module = driver->load(model);
  driver->lowerForReference(*module);
  LoadedModel loaded;
  loaded.artifact.target = driver->target().name;
  loaded.artifact.config = driver->config().json;
  if (source == Source::Keep)
    loaded.artifact.source = model.source();
  for (auto function : module->getOps<func::FuncOp>())
    if (function.isPublic())
      loaded.artifact.entries.push_back(signatureOf(function));
  auto lowered = std::make_shared<LoweredModule>(std::move(driver), std::move(module));
  loaded.createExecutor = [lowered](const Artifact &) {
    return std::make_unique<ReferenceExecutor>(lowered);
  };
  return loaded;
}

bool serves(const Artifact &artifact, const CompileOptions &options, const std::string &name) {
  if (options.target != artifact.target || options.rank != artifact.rank ||
      options.ranks != artifact.ranks || (!options.arch.empty() && options.arch != artifact.arch) ||
      options.length || options.memoryBudget || !options.disabled.empty() ||
      !options.ruleFiles.empty() || !options.pluginFiles.empty() || !options.pluginPasses.empty() ||
      !options.matmulTile.empty() || !options.schedulesFile.empty() || options.showsPasses())
    return false;
  if (!llvm::all_of(options.entries, [&](auto &entry) { return findEntry(artifact, entry); }))
    return false;
  std::optional<std::string> obstacle = whyNotRunnable(artifact);
  // It may have been planned for a larger card.
  if (isForGpu(artifact) && options.arch.empty() && !artifact.source.empty())
    for (const std::string &entry : options.entries)
      if (!obstacle)
        obstacle = cuda::whyTooLarge(artifact, getEntry(artifact, entry));
  if (obstacle)
    llvm::errs() << "ncc: rebuilding " << name << " from its source: " << *obstacle << "\n";
  return !obstacle;
}

} // namespace

CompileOptions withRequest(CompileOptions options, const ModelRequest &request) {
  for (const Setting &setting : request.settings)
    options.settings.push_back(setting.key + "=" + setting.value);
  // Left open where it is the default, so that a dump keeps its own.
  options.threads = request.threads == defaultThreadCount() ? 0 : request.threads;
  options.rank = request.rank;
  options.ranks = request.ranks;
  options.length = request.length;
  llvm::append_range(options.entries, request.entries);
  options.optionalEntries = request.optionalEntries;
  if (request.quiet) {
    options.quiet = true;
    options.remarks = options.printAfterAll = options.timing = false;
    options.printAfter.clear();
    options.dumpDir.clear();
  }
  return options;
}

ModelOutline outlineModel(const ModelRequest &request) {
  Model model(request.model, withRequest({}, request).settings);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  // The compile that follows shows these.
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Warning);
  });
  ModelModule loaded = model.read(context, reporter);
  std::string source = printModule(*loaded.module, Origins::Traced);
  if (!model.config())
    model.chooseEntries(loaded, reporter);
  using Kind = ModelOutline::Kind;
  ModelOutline outline{model.config()                    ? Kind::Traced
                       : request.model.ends_with(".ncx") ? Kind::Compiled
                                                         : Kind::Module,
                       {loaded.config.json, std::move(source)}};
  outline.length = loaded.config.trainLength;
  if (auto trainStep = loaded.module->lookupSymbol<func::FuncOp>("train_step"))
    outline.hyperparameters = hyperparametersOf(signatureOf(trainStep));
  return outline;
}

LoadedModel loadModel(const std::string &name, const CompileOptions &options, Source source,
                      const std::optional<std::string> &text) {
  auto driver = std::make_unique<Driver>(options);
  const TargetInfo &target = driver->target();
  Stopwatch &stopwatch = driver->stopwatch();
  Model model(name, options.settings, text);
  stopwatch.lap("reading " + name);

  LoadedModel loaded;
  if (target.interprets()) {
    loaded = interpreted(driver, model, source);
  } else if (model.artifact() && serves(*model.artifact(), options, name)) {
    loaded.artifact = *model.artifact();
    if (source == Source::Keep)
      loaded.artifact.source = model.source();
  } else {
    loaded.artifact = driver->build(model, source);
  }
  if (target.exports())
    loaded.createExecutor = [device = options.arch](const Artifact &artifact) {
      return createXlaExecutor(artifact, device);
    };
  loaded.compileSeconds = stopwatch.seconds();
  if (options.timing)
    llvm::errs() << stopwatch.table();

  // What the compiler freed would otherwise stay resident through the whole run.
  driver.reset();
  malloc_trim(0);
  return loaded;
}

} // namespace nc
