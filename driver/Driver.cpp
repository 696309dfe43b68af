#include "driver/Driver.h"

#include "codegen/Launches.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Collectives.h"
#include "driver/Cache.h"
#include "driver/Cliffs.h"
#include "driver/Inspect.h"
#include "driver/Model.h"
#include "driver/ModuleText.h"
#include "driver/rules/Plugins.h"
#include "driver/rules/UserRules.h"
#include "driver/tune/GivenSchedules.h"
#include "passes/PassOptions.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/decode/Passes.h"
#include "passes/graph/GraphPipeline.h"
#include "runtime/Machine.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <filesystem>
#include <future>

using namespace mlir;

namespace nc {
namespace {

constexpr StringLiteral FusePass = "nc-fuse";
constexpr StringLiteral PlanPass = "nc-plan";
constexpr StringLiteral SchedulePass = "nc-schedule";

/// Adds the pass that brings the entries to a batch size, unless they have it.
void addResize(PassManager &manager, ModuleOp module, int64_t wanted) {
  for (auto entry : module.getOps<func::FuncOp>()) {
    for (BlockArgument argument : entry.getArguments()) {
      auto axis = entry.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::BatchAxis);
      if (wanted && entry.isPublic() && axis && shapeOf(argument)[axis.getInt()] != wanted) {
        // A mask that a layer is given must be seen to be the same in each row.
        manager.addPass(createInlinePass());
        manager.addPass(createResizeBatch({.rows = wanted}));
        return;
      }
    }
  }
}

/// Gives the arguments the defaults that they have in `module`.
void adoptDefaults(Artifact &artifact, ModuleOp module) {
  for (Entry &entry : artifact.entries) {
    // An entry that the module lacks was split off another, or derived from `forward`.
    auto function = module.lookupSymbol<func::FuncOp>(entry.name);
    if (StringRef whole = entry.name; !function && whole.consume_back("_backward"))
      function = module.lookupSymbol<func::FuncOp>(whole);
    Entry signature = signatureOf(
        function && function.isPublic() ? function : module.lookupSymbol<func::FuncOp>("forward"));
    llvm::StringMap<std::optional<double>> defaults;
    for (const TensorInfo &declared : signature.arguments)
      defaults[declared.name] = declared.defaultValue;
    for (TensorInfo &argument : entry.arguments)
      if (auto found = defaults.find(argument.name); found != defaults.end())
        argument.defaultValue = found->second;
  }
}

std::string sortedList(std::vector<std::string> names) {
  llvm::sort(names);
  return llvm::join(names, "\n");
}

} // namespace

const TargetInfo &targetOf(const CompileOptions &options) {
  if (const TargetInfo *target = findTarget(options.target))
    return *target;
  throw UsageError(unknownName("target", options.target, targetNames()));
}

struct Driver::State {
  explicit State(CompileOptions given) : options(std::move(given)), target(targetOf(options)) {}

  Backend &backend() {
    if (!createdBackend)
      createdBackend = target.createBackend(
          {.arch = options.arch, .matmulTile = options.matmulTile, .threads = options.threads});
    return *createdBackend;
  }

  int64_t memoryBudget() {
    return options.memoryBudget ? options.memoryBudget : backend().defaultMemoryBudget();
  }

  /// A tenth is left to the system and to the program around the step.
  int64_t deviceBytes() { return options.memoryBudget ? 0 : backend().memoryBytes() / 10 * 9; }

  void addShortening(PassManager &manager) const {
    if (options.length == 0)
      return;
    manager.addPass(createInlinePass());
    manager.addPass(createShortenRows({.length = options.length}));
  }

  void addUserRules(PassManager &manager) {
    if (!rules.empty())
      manager.addPass(createUserRulesPass(rules, options.disabled, options.remarks, &firedRules));
  }

  /// Users' rules see the primitives as they were written, and then, like users' passes, the
  /// composites. What those build is raised in turn.
  void addRaising(PassManager &manager, const GraphPipelineOptions &graph) {
    addUserRules(manager);
    addRaisePipeline(manager, graph);
    addUserRules(manager);
    plugins.addTo(manager);
    if (isExtended())
      addRaisePipeline(manager, graph);
  }

  bool isExtended() const { return !rules.empty() || !plugins.empty(); }
  bool decodes() const { return !options.decoding.rows.empty(); }

  void addDecoding(PassManager &manager, DecodingLayout layout) const {
    const DecodeOptions &wanted = options.decoding;
    bool packs = Rules(options.disabled, false).enabled("pack-weights");
    if (decodes())
      manager.addPass(createDeriveDecode({.rows = llvm::to_vector(wanted.rows),
                                          .prefillRows = wanted.prefillRows,
                                          .context = wanted.context,
                                          .sequences = wanted.sequences,
                                          .cacheBytes = wanted.cacheBytes,
                                          .width = packs ? layout.panelWidth : 0,
                                          .bf16 = layout.bf16,
                                          .int8 = wanted.int8,
                                          .i16 = layout.i16,
                                          .transposeKeys = layout.transposeKeys,
                                          .bf16Cache = layout.bf16Cache}));
  }

  void readRules() {
    for (const std::string &path : options.ruleFiles) {
      rules.push_back(readRuleFile(path));
      stopwatch.lap("reading " + path);
    }
  }

  /// A dump may bring another file or device.
  void readSchedules(const Model &model) {
    if (target.hasKernels())
      schedules.open(options, backend(), model.artifact(), context);
  }

  void refuseOptionsOfCode() const {
    if (!options.arch.empty())
      throw UsageError("--target reference has no --arch");
    if (options.memoryBudget)
      throw UsageError("--target reference never splits the batch, so it has no --memory-budget");
    // Decoding is derived from raised ops.
    if (!options.disabled.empty() && !isExtended() && !decodes())
      throw UsageError(
          "--target reference applies no built-in rule, so there is none to --disable");
  }

  PipelineSetup setup() {
    PipelineSetup resolved{options, backend().identity()};
    int64_t &threads = resolved.options.threads;
    threads = !target.takesThreads ? 0 : threads ? threads : defaultThreadCount();
    for (std::string &path :
         llvm::concat<std::string>(resolved.options.ruleFiles, resolved.options.pluginFiles))
      path = std::filesystem::absolute(path).lexically_normal();
    if (std::string &path = resolved.options.schedulesFile; !path.empty())
      path = std::filesystem::absolute(path).lexically_normal();
    return resolved;
  }

  /// Takes over the options that the dump was made with, and its place in the pipeline if the
  /// passes so far would do the same again.
  void continueFrom(const Dump &dump) {
    options = dump.withChoices(options);
    createdBackend.reset();
    if (rules.empty())
      readRules();
    if (!target.interprets() && !edits.changesOps && setup() == dump.setup)
      resumed = dump.point;
  }

  /// The passes at the front of the pipeline that a dump has been through.
  size_t passesToSkip(PassManager &manager) const {
    if (!resumed || std::cmp_greater_equal(resumed->passesLeft, manager.size()))
      return 0;
    size_t done = manager.size() - resumed->passesLeft;
    StringRef last = std::next(manager.begin(), static_cast<ptrdiff_t>(done) - 1)->getArgument();
    // Another build may have other passes. nc-schedule runs again, to check and complete an edit.
    return last != resumed->pass ? 0 : last == SchedulePass ? done - 1 : done;
  }

  void run(PassManager &manager, ModuleOp module, const PassHook &afterPass) {
    size_t skipped = passesToSkip(manager);
    if (skipped == 0 && module->hasAttr(attr::Ranks))
      throw Error("this is one rank's part of a model, which compiles only as it was dumped, or "
                  "with other schedules; give the whole model instead");
    llvm::SmallPtrSet<const Pass *, 32> done;
    for (Pass &pass : llvm::make_range(manager.begin(), std::next(manager.begin(), skipped)))
      done.insert(&pass);
    if (skipped > 0)
      context.registerActionHandler([&](function_ref<void()> act, const tracing::Action &action) {
        const auto *run = dyn_cast<PassExecutionAction>(&action);
        if (!run || !done.contains(&run->getPass()))
          act();
      });
    llvm::scope_exit removeHandler([&] { context.registerActionHandler(nullptr); });

    std::optional<DumpWriter> dumps;
    if (!options.dumpDir.empty())
      dumps.emplace(setup(), source);
    auto hook = [&](StringRef pass, ModuleOp current) {
      if (pass == PlanPass && skipped == 0)
        edits.carryOver(current);
      // Remarks come before the dump of their pass.
      if (options.printAfterAll || !options.printAfter.empty())
        reporter.flushRemarks();
      if (afterPass)
        afterPass(pass, current);
    };
    manager.enableVerifier(options.verifyEach);
    Inspector inspector(manager, options, stopwatch, hook, dumps ? &*dumps : nullptr, skipped,
                        resumed ? resumed->number + 1 : 1);
    reporter.require(manager.run(module), "compiling");
    inspector.finish();
  }

  /// Everything but the model that an artifact depends on.
  std::string identity(Source source) {
    std::string text = llvm::formatv(
        "{0}\nbudget {1}\nsource {2}\nentries {3}\noptional {4}\ndisabled {5}\n",
        backend().identity(), memoryBudget(), source == Source::Keep, sortedList(options.entries),
        sortedList(options.optionalEntries), sortedList(options.disabled));
    text +=
        llvm::formatv("rank {0} of {1}\nlength {2}\n", options.rank, options.ranks, options.length);
    text += llvm::formatv("memory {0}\n", deviceBytes());
    text += schedules.identity();
    for (const RuleFile &file : rules)
      text += file.pdl;
    text += plugins.identity();
    const auto &[rows, prefillRows, length, sequences, cacheBytes, int8] = options.decoding;
    if (decodes())
      text += llvm::formatv("decode {0} {1} {2} {3} {4} {5}\n",
                            llvm::make_range(rows.begin(), rows.end()), prefillRows, length,
                            sequences, cacheBytes, int8);
    return text;
  }

  CompileOptions options;
  const TargetInfo &target;
  Stopwatch stopwatch;
  // The passes work on the whole module, so threads would only add locks.
  MLIRContext context{MLIRContext::Threading::DISABLED};
  Reporter reporter{context};
  std::vector<RuleFile> rules;
  llvm::StringSet<> firedRules;
  PluginPasses plugins{options.pluginFiles, options.pluginPasses};
  GivenSchedules schedules;
  std::unique_ptr<Backend> createdBackend;

  // Of the model that was loaded.
  ModelConfig config;
  DumpEdits edits;
  /// Set for a dump whose passes need not run again.
  std::optional<PipelinePoint> resumed;
  /// What `Cliffs` said of it.
  std::string warnings;
  /// Only for --dump-dir.
  std::string source;
};

Driver::Driver(CompileOptions options, const Stopwatch &stopwatch)
    : state(std::make_unique<State>(std::move(options))) {
  state->stopwatch = stopwatch;
  if (const char *value = std::getenv("NCC_VERIFY_EACH"); value && StringRef(value) == "1")
    state->options.verifyEach = true;

  if (state->options.ranks > MaxRanks || state->options.rank >= state->options.ranks)
    throw UsageError("--rank must be below --ranks, which can be at most " +
                     std::to_string(MaxRanks));

  std::vector<std::string> known = builtinRuleNames();
  known.emplace_back("all");
  state->readRules();
  for (const RuleFile &file : state->rules)
    llvm::append_range(known, file.names);
  for (const std::string &rule : state->options.disabled)
    if (!llvm::is_contained(known, rule))
      throw UsageError(unknownName("rule", rule, known) + " (ncc --list-rules prints them all)");
  if (!target().takesMatmulTile && !state->options.matmulTile.empty())
    throw UsageError("--matmul-tile needs --target cuda");
  if (target().interprets())
    state->refuseOptionsOfCode();
  else
    state->backend();
  if (!target().hasKernels() && !state->options.schedulesFile.empty())
    throw UsageError("--schedules needs --target cpu or cuda");
}

Driver::~Driver() = default;

MLIRContext &Driver::context() { return state->context; }
const CompileOptions &Driver::options() const { return state->options; }
const ModelConfig &Driver::config() const { return state->config; }
const TargetInfo &Driver::target() const { return state->target; }
const Backend &Driver::backend() { return state->backend(); }
Stopwatch &Driver::stopwatch() { return state->stopwatch; }
ArrayRef<std::string> Driver::remarks() const { return state->reporter.remarks(); }

bool Driver::isUsersPass(StringRef pass) const {
  return pass == UserRulesPassName || state->plugins.contains(pass);
}

std::vector<std::string> Driver::unfiredRules() const {
  Rules switches(options().disabled, false);
  std::vector<std::string> names;
  for (const RuleFile &file : state->rules)
    for (const std::string &name : file.names)
      if (switches.enabled(name) && !state->firedRules.contains(name))
        names.push_back(name);
  return names;
}

OwningOpRef<ModuleOp> Driver::load(const std::string &model) {
  return load(Model(model, options().settings));
}

OwningOpRef<ModuleOp> Driver::load(const Model &model) {
  ModelModule loaded =
      model.load(context(), state->reporter, options().entries, options().optionalEntries);
  stopwatch().lap(model.config() ? "tracing" : "parsing");
  state->config = std::move(loaded.config);
  state->edits = std::move(loaded.edits);
  state->resumed.reset();
  if (model.dump())
    state->continueFrom(*model.dump());
  state->readSchedules(model);
  if (state->edits.areKnown)
    for (const DumpEdits::Schedule &edit : state->edits.schedules)
      state->schedules.leaveOut(loaded.module->lookupSymbol<func::FuncOp>(edit.kernel));
  if ((*loaded.module)->hasAttr(attr::Ranks) && !state->resumed)
    throw Error(model.name() + " is one rank's part of a model; give the whole model instead");
  if (!options().dumpDir.empty())
    state->source = model.source();
  return std::move(loaded.module);
}

void Driver::lower(ModuleOp module, const PassHook &afterPass) {
  GraphPipelineOptions graph{
      .precision = config().precision, .disabled = options().disabled, .remarks = true};
  // An FP8 scale would depend on the other sequences of a step, so decoding stays in bf16.
  KernelPipelineOptions kernels{.fp8 = config().fp8 && !state->decodes(),
                                .microBatch = config().microBatchSize,
                                .memoryBudget = state->memoryBudget(),
                                .deviceBytes = state->deviceBytes(),
                                .rank = options().rank,
                                .ranks = options().ranks,
                                .disabled = llvm::to_vector(options().disabled),
                                .remarks = options().remarks,
                                .schedules = state->schedules.byKey()};

  PassManager manager(&context());
  addResize(manager, module, config().batchSize);
  state->addShortening(manager);
  state->addRaising(manager, graph);
  addGradientPipeline(manager, graph);
  state->addDecoding(manager, backend().decodingLayout());
  backend().addPasses(manager, kernels);
  Cliffs cliffs(context(), options().remarks);
  state->run(manager, module, [&](StringRef pass, ModuleOp current) {
    // Whoever turns a rule off expects the cost.
    if (pass == FusePass && options().disabled.empty())
      state->warnings = state->reporter.record([&] { cliffs.warn(current); });
    if (afterPass)
      afterPass(pass, current);
  });
  state->schedules.warnIfUnused(module);
}

void Driver::lowerForReference(ModuleOp module) {
  PassManager manager(&context());
  addResize(manager, module, config().batchSize);
  state->addShortening(manager);
  if (state->isExtended())
    state->addRaising(manager, {.disabled = options().disabled});
  if (config().fp8 && !state->decodes()) {
    // Without its rounding this would be another model. The batch is not split.
    GraphPipelineOptions graph{.precision = Precision::BF16};
    addRaisePipeline(manager, graph);
    addGradientPipeline(manager, graph);
    manager.addPass(createLowerLoss({.disable = {"all"}}));
    manager.addPass(createQuantizeFp8());
  } else {
    addReferencePipeline(manager);
  }
  if (state->decodes())
    addRaisePipeline(manager, {.disabled = options().disabled});
  state->addDecoding(manager, {});
  state->run(manager, module, {});
}

void Driver::resize(ModuleOp module) {
  PassManager manager(&context());
  manager.addPass(createInlinePass());
  addResize(manager, module, config().batchSize);
  state->addShortening(manager);
  if (manager.size() > 1)
    state->reporter.require(manager.run(module), "changing the batch size");
}

Artifact Driver::generate(ModuleOp module) {
  FailureOr<Artifact> artifact = state->backend().generate(module);
  state->reporter.require(artifact, "generating code");
  artifact->config = config().json;
  state->schedules.markTuned(*artifact);
  stopwatch().lap("generating code");
  return std::move(*artifact);
}

std::string Driver::print(ArrayRef<func::FuncOp> kernels, CodeText kind) {
  FailureOr<std::string> text = backend().print(kernels, kind);
  state->reporter.require(text, "generating code");
  return std::move(*text);
}

Artifact Driver::compile(ModuleOp module, const PassHook &afterPass) {
  lower(module, afterPass);
  return generate(module);
}

Artifact Driver::build(const Model &model, Source source) {
  state->readSchedules(model);
  std::optional<Cache> cache;
  // A dump brings options of its own, which the key would not hold.
  if (!options().noCache && !options().showsPasses() && !model.dump())
    cache = Cache::fromEnvironment();

  // An artifact is stored under two keys. The first is known at once, and stands for the very same
  // request. The second leaves out the defaults, which the code does not depend on.
  std::vector<std::string> keys;
  std::optional<Artifact> artifact;
  OwningOpRef<ModuleOp> module;
  if (cache) {
    std::string compiler = state->identity(source);
    keys.push_back(Cache::key({compiler, model.identity()}));
    artifact = cache->find(keys.back());
    stopwatch().lap(artifact ? "cache hit" : "cache lookup");
    if (artifact) {
      llvm::errs() << cache->warningsOf(keys.back());
      state->schedules.warnIfUnused(*artifact);
      return std::move(*artifact);
    }

    if (!model.config())
      module = load(model);
    else
      state->config = ModelConfig::of(*model.config());
    keys.push_back(
        Cache::key({compiler, config().codeKeys, module ? withoutDefaults(*module) : ""}));
    artifact = cache->find(keys.back());
    stopwatch().lap(artifact ? "cache hit with other defaults" : "cache miss");
    if (artifact) {
      state->warnings = cache->warningsOf(keys.back());
      llvm::errs() << state->warnings;
      state->schedules.warnIfUnused(*artifact);
      keys.pop_back();
      config().applyTo(*artifact);
      if (module)
        adoptDefaults(*artifact, *module);
    }
  }

  if (!artifact && !module)
    module = load(model);
  // The passes use one core, which leaves another for this.
  std::future<std::string> text;
  if (source == Source::Keep)
    text = std::async([&model] { return model.source(); });
  if (!artifact)
    artifact = compile(*module);
  if (text.valid()) {
    artifact->source = text.get();
    stopwatch().lap("waiting for the source text");
  }
  if (cache) {
    cache->store(keys, *artifact, state->warnings);
    stopwatch().lap("writing to the cache");
  }
  return std::move(*artifact);
}

} // namespace nc
