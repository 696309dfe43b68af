#include "driver/Model.h"

#include "dialect/ir/Verify.h"
#include "driver/ModuleSettings.h"
#include "driver/ModuleText.h"
#include "models/DeriveEntries.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Files.h"
#include "runtime/support/TextFile.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace nc {
namespace {

std::vector<std::string> pickEntries(ArrayRef<std::string> present, ArrayRef<std::string> required,
                                     ArrayRef<std::string> optional, const std::string &name) {
  for (const std::string &entry : required)
    if (!llvm::is_contained(present, entry))
      throw Error(name + ": " + unknownName("entry", entry, present));
  std::vector<std::string> chosen;
  llvm::copy_if(present, std::back_inserter(chosen), [&](const std::string &entry) {
    return (required.empty() && optional.empty()) || llvm::is_contained(required, entry) ||
           llvm::is_contained(optional, entry);
  });
  return chosen;
}

/// Returns whether there were any. They stay as private functions, which an entry may call.
bool hideOtherEntries(ModuleOp module, ArrayRef<std::string> required,
                      ArrayRef<std::string> optional, const std::string &name) {
  std::vector<std::string> present;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic())
      present.push_back(function.getName().str());
  if (present.empty())
    throw Error(name + " has no entry, which is a public func.func");
  std::vector<std::string> chosen = pickEntries(present, required, optional, name);
  for (auto function : module.getOps<func::FuncOp>())
    if (!llvm::is_contained(chosen, function.getName()))
      function.setPrivate();
  return chosen.size() < present.size();
}

void addMissingEntries(ModelModule &loaded, ArrayRef<std::string> required,
                       ArrayRef<std::string> optional, const std::string &name) {
  ModuleOp module = *loaded.module;
  auto has = [&](StringRef entry) {
    auto function = module.lookupSymbol<func::FuncOp>(entry);
    return function && function.isPublic();
  };
  if (!has("forward") || has("train_step"))
    return;
  std::vector<std::string> missing;
  for (StringRef entry : entryNames()) {
    if (has(entry))
      continue;
    if (llvm::is_contained(required, entry)) {
      orThrow(checkDerivable(module, entry),
              llvm::formatv("{0} has no {1}, and none can be derived: ", name, entry));
      missing.push_back(entry.str());
      continue;
    }
    // `init` is optional where there are weights, and a guess must not stand in for a missing one.
    bool isWanted = (required.empty() && optional.empty()) ||
                    (entry != "init" && llvm::is_contained(optional, entry));
    if (isWanted && !errorToBool(checkDerivable(module, entry)))
      missing.push_back(entry.str());
  }
  // Deriving also marks the batch axis. Sampling asks for one row, and makes do without.
  if (missing.empty() && (loaded.config.batchSize <= 1 || !hasDerivedTraining(module)))
    return;
  orThrow(deriveEntries(module, missing), name + ": ");
  loaded.config = ModelConfig::of(configOf(module));
  loaded.hasDerivedEntries = !missing.empty();
}

} // namespace

Model::Model(std::string name, std::vector<std::string> modelSettings,
             const std::optional<std::string> &givenText)
    : givenName(std::move(name)), settings(std::move(modelSettings)) {
  for (const std::string &setting : settings)
    if (setting.find('=') == std::string::npos)
      throw UsageError("--set takes KEY=VALUE, not '" + setting + "'");
  if (isPreset(givenName)) {
    readConfig(Config::fromPreset(givenName), "");
    return;
  }
  if (!llvm::sys::fs::exists(givenName) && givenName.find_first_of("./") == std::string::npos) {
    std::vector<std::string> known = presetNames();
    llvm::append_values(known, "trace", "run", "check", "bench", "train", "sample", "serve",
                        "eval");
    throw Error(unknownName("preset, file or command", givenName, known));
  }
  if (llvm::sys::fs::is_directory(givenName))
    throw Error(givenName + " is a folder; name a .mlir, a .json or a .ncx file");

  std::string extension = llvm::sys::path::extension(givenName).lower();
  if (extension == ".ncx") {
    readArtifact(readFile(givenName));
    return;
  }
  std::string text =
      givenText ? *givenText
                : readText(givenName, extension == ".json" ? Config::MaxFileBytes : MaxModuleBytes);
  StringRef content = text;
  if (content.take_front(1024).contains('\0'))
    throw Error(givenName + " is not text; a model is a .mlir, a .json or a .ncx file");
  if (extension == ".json" || (extension != ".mlir" && content.ltrim().starts_with("{")))
    readConfig(Config::fromJson(content), givenName + ": ");
  else
    setText(std::move(text));
}

void Model::readConfig(llvm::Expected<Config> config, const std::string &prefix) {
  traced = orThrow(std::move(config), prefix);
  for (const std::string &setting : settings)
    orThrow(traced->set(setting), "--set " + setting + ": ");
  orThrow(traced->validate(), prefix);
}

void Model::readArtifact(std::string_view bytes) {
  try {
    compiled = parseArtifact(bytes, givenName);
  } catch (ForeignArtifact &foreign) {
    llvm::errs() << "ncc: rebuilding " << givenName
                 << " from its source: it is of another release\n";
    setText(std::move(foreign.source));
    return;
  }
  setText(compiled->source);
  if (settings.empty())
    return;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  load(context, reporter).config.applyTo(*compiled);
}

void Model::setText(std::string text) {
  moduleText = std::move(text);
  dumped = Dump::read(moduleText, givenName);
}

ModelModule Model::load(MLIRContext &context, Reporter &reporter, ArrayRef<std::string> required,
                        ArrayRef<std::string> optional) const {
  if (traced) {
    reporter.setSubject(givenName);
    std::vector<std::string> present(entryNames().begin(), entryNames().end());
    std::vector<std::string> chosen = pickEntries(present, required, optional, givenName);
    return {orThrow(traceModel(context, *traced, chosen), givenName + ": "),
            ModelConfig::of(*traced)};
  }
  ModelModule loaded = read(context, reporter);
  chooseEntries(loaded, reporter, required, optional);
  return loaded;
}

ModelModule Model::read(MLIRContext &context, Reporter &reporter) const {
  if (traced)
    return load(context, reporter);
  context.loadDialect<NcDialect>();
  reporter.setSubject(givenName);
  OwningOpRef<ModuleOp> module = parseModule(context, moduleText, givenName);
  reporter.require(success(module && succeeded(verifyModel(*module))), "parsing");
  DumpEdits edits = dumped ? dumped->restore(*module) : DumpEdits::unknown(*module);
  DictionaryAttr written = configOf(*module);
  applySettings(*module, givenName, settings, compiled.has_value());
  for (StringRef key : CompileKeys)
    edits.changesOps |= written.get(key) != configOf(*module).get(key);
  ModelConfig config = ModelConfig::of(configOf(*module));
  return {std::move(module), std::move(config), std::move(edits)};
}

void Model::chooseEntries(ModelModule &loaded, Reporter &reporter, ArrayRef<std::string> required,
                          ArrayRef<std::string> optional) const {
  ModuleOp module = *loaded.module;
  // A dump holds the entries that its compile asked for.
  if (!dumped)
    addMissingEntries(loaded, required, optional, givenName);
  auto &schedules = loaded.edits.schedules;
  if (hideOtherEntries(module, required, optional, givenName) && (dumped || !schedules.empty())) {
    // The pass that would remove them, and their kernels, may have run already.
    PassManager manager(module.getContext());
    manager.addPass(createSymbolDCEPass());
    reporter.require(manager.run(module), "choosing the entries");
    llvm::erase_if(schedules, [&](auto &edit) { return !module.lookupSymbol(edit.kernel); });
  }
}

std::string Model::source() const {
  if (!traced && !dumped && settings.empty())
    return moduleText;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  // Whoever compiles the model has shown these.
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Warning);
  });
  ModelModule loaded = read(context, reporter);
  if (dumped && !dumped->source.empty() && !loaded.edits.changesOps) {
    // It still computes what its model does.
    Model original = *this;
    original.moduleText = dumped->source;
    original.dumped.reset();
    return original.source();
  }
  return traced || !settings.empty() ? printModule(*loaded.module, Origins::Traced) : moduleText;
}

std::string Model::identity() const {
  if (traced)
    return traced->toJson();
  // The name counts, since the artifact's locations hold it.
  return llvm::formatv("{0}\n{1}\n{2}\n", givenName, settings.size(), llvm::join(settings, "\n"))
             .str() +
         moduleText;
}

} // namespace nc
