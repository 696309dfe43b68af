#include "driver/Model.h"

#include "dialect/Attributes.h"
#include "dialect/Ops.h"
#include "dialect/ir/Verify.h"
#include "driver/ModuleText.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Files.h"
#include "runtime/support/TextFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <cmath>

using namespace mlir;

namespace nc {
namespace {

constexpr std::array<StringRef, 3> CompileKeys = {"batch_size", "micro_batch_size", "dtype"};

std::optional<double> numberOf(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().roundToDouble(!integer.getType().isInteger(1));
  return std::nullopt;
}

/// The config of a built-in family. A hand-written module has none, and any keys that it likes.
std::optional<Config> familyConfig(DictionaryAttr config, const std::string &prefix = "") {
  auto model = config.getNamed("model");
  if (!model ||
      llvm::errorToBool(
          Config::fromAttribute(DictionaryAttr::get(config.getContext(), {*model})).takeError()))
    return std::nullopt;
  return orThrow(Config::fromAttribute(config), prefix + "in nc.config: ");
}

struct Hyperparameter {
  func::FuncOp entry;
  unsigned index;
};

std::multimap<std::string, Hyperparameter> hyperparametersOf(ModuleOp module) {
  std::multimap<std::string, Hyperparameter> found;
  for (auto entry : module.getOps<func::FuncOp>()) {
    for (unsigned index = 0; entry.isPublic() && index < entry.getNumArguments(); ++index) {
      auto role = entry.getArgAttrOfType<StringAttr>(index, attr::Role);
      if (role && role == "hyperparameter")
        found.insert({argumentName(entry, index), {entry, index}});
    }
  }
  return found;
}

/// Applies `--set` to a parsed module.
class ModuleSettings {
public:
  ModuleSettings(ModuleOp module, const std::string &name)
      : module(module), name(name), builder(module), config(configOf(module)),
        family(familyConfig(configOf(module), name + ": ")),
        hyperparameters(hyperparametersOf(module)) {}

  void apply(ArrayRef<std::string> settings, bool isCompiled) {
    for (const std::string &setting : settings)
      apply(setting, isCompiled);
    adoptDefaults();
    if (!config.empty())
      module->setAttr(attr::Config, config.getDictionary(builder.getContext()));
  }

private:
  void apply(const std::string &setting, bool isCompiled) {
    auto [key, value] = StringRef(setting).split('=');
    std::string prefix = "--set " + setting + ": ";
    bool isArgument = hyperparameters.contains(key.str());
    if (family && (!isArgument || config.get(key))) {
      if (orThrow(family->classOf(key), prefix) == KeyClass::Architecture)
        throw Error(llvm::formatv("{0} was fixed when {1} was traced; apply it with `ncc trace "
                                  "PRESET_OR_CONFIG --set {2} -o model.mlir`",
                                  key, name, setting));
      orThrow(family->set(setting), prefix);
      config.set(key, family->toAttribute(*builder.getContext()).get(key));
    } else if (isArgument) {
      double number = 0;
      if (value.getAsDouble(number) || !std::isfinite(number))
        throw Error(prefix + "expected a number");
      config.set(key, builder.getF64FloatAttr(number));
    } else {
      config.set(key, parseCompileKey(key, value, prefix));
    }
    if (!isArgument && key.ends_with("batch_size") && !canHonourRows(config.get(key)))
      throw Error(prefix + "no input of " + name + " has nc.batch_axis, so it has no batch to " +
                  (key == "batch_size" ? "resize" : "split"));
    if (isCompiled && llvm::is_contained(CompileKeys, key))
      throw Error(llvm::formatv("{0} was fixed when {1} was compiled; apply it with `ncc trace {1} "
                                "-o model.mlir && ncc model.mlir --set {2}`",
                                key, name, setting));
    for (auto [at, end] = hyperparameters.equal_range(key.str()); at != end; ++at)
      if (auto number = numberOf(config.get(key)))
        setDefault(at->second, *number, prefix);
  }

  bool canHonourRows(Attribute rows) {
    // Sampling asks any `forward` for one row, and makes do with what it gets.
    if (!numberOf(rows) || (numberOf(rows) == 1 && module.lookupSymbol("forward")))
      return true;
    return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp entry) {
      return entry.isPublic() && llvm::any_of(llvm::seq(entry.getNumArguments()), [&](unsigned i) {
               return entry.getArgAttr(i, attr::BatchAxis) != nullptr;
             });
    });
  }

  Attribute parseCompileKey(StringRef key, StringRef value, const std::string &prefix) {
    if (!llvm::is_contained(CompileKeys, key)) {
      std::vector<std::string> known(CompileKeys.begin(), CompileKeys.end());
      llvm::append_range(known, llvm::make_first_range(hyperparameters));
      throw Error(prefix + unknownName("key", key, known));
    }
    if (key == "dtype")
      return builder.getStringAttr(value);
    int32_t rows = 0;
    if (value.getAsInteger(10, rows) || rows < 1)
      throw Error(prefix + "expected a positive integer");
    return builder.getI64IntegerAttr(rows);
  }

  void setDefault(Hyperparameter at, double number, const std::string &prefix) {
    Attribute value = builder.getF64FloatAttr(number);
    if (!typeOf(at.entry.getArgument(at.index)).getElementType().isF32()) {
      if (number != std::trunc(number) || std::abs(number) > INT32_MAX)
        throw Error(prefix + "expected an integer of 32 bits");
      value = builder.getI64IntegerAttr(static_cast<int64_t>(number));
    }
    at.entry.setArgAttr(at.index, attr::Default, value);
  }

  /// A hyperparameter stands both in the config and on its argument, and an edit may reach one.
  void adoptDefaults() {
    for (auto &[key, at] : hyperparameters) {
      auto used = numberOf(at.entry.getArgAttr(at.index, attr::Default));
      auto listed = numberOf(config.get(key));
      if (!used || !listed || static_cast<float>(*used) == static_cast<float>(*listed))
        continue;
      emitWarning(at.entry.getArgument(at.index).getLoc()) << llvm::formatv(
          "{0} is {1:e} here and {2:e} in nc.config; the one here counts", key, *used, *listed);
      config.set(key, isa<IntegerAttr>(config.get(key))
                          ? Attribute(builder.getI64IntegerAttr(std::llround(*used)))
                          : builder.getF64FloatAttr(*used));
    }
  }

  ModuleOp module;
  std::string name;
  Builder builder;
  NamedAttrList config;
  std::optional<Config> family;
  std::multimap<std::string, Hyperparameter> hyperparameters;
};

std::vector<std::string> chooseEntries(ArrayRef<std::string> present,
                                       ArrayRef<std::string> required,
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
    moduleText = std::move(text);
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
    moduleText = std::move(foreign.source);
    return;
  }
  moduleText = compiled->source;
  if (settings.empty())
    return;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  DictionaryAttr config = configOf(*load(context, reporter));
  compiled->config = configToJson(config);
  setHyperparameters(*compiled, config);
}

OwningOpRef<ModuleOp> Model::load(MLIRContext &context, Reporter &reporter,
                                  ArrayRef<std::string> required,
                                  ArrayRef<std::string> optional) const {
  context.loadDialect<NcDialect>();
  reporter.setSubject(givenName);
  if (traced) {
    std::vector<std::string> present(entryNames().begin(), entryNames().end());
    return orThrow(
        traceModel(context, *traced, chooseEntries(present, required, optional, givenName)),
        givenName + ": ");
  }

  OwningOpRef<ModuleOp> module = parseModule(context, moduleText, givenName);
  reporter.require(success(module && succeeded(verifyModel(*module))), "parsing");
  ModuleSettings(*module, givenName).apply(settings, compiled.has_value());

  std::vector<std::string> present;
  for (auto function : module->getOps<func::FuncOp>())
    if (function.isPublic())
      present.push_back(function.getName().str());
  if (present.empty())
    throw Error(givenName + " has no entry, which is a public func.func");
  std::vector<std::string> chosen = chooseEntries(present, required, optional, givenName);
  // An entry that is not wanted may still be called by one that is.
  for (auto function : module->getOps<func::FuncOp>())
    if (!llvm::is_contained(chosen, function.getName()))
      function.setPrivate();
  return module;
}

std::string Model::source() const {
  if (!traced && settings.empty())
    return moduleText;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Reporter reporter(context);
  // Whoever compiles the model has shown these.
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Warning);
  });
  return printModule(*load(context, reporter), Origins::Traced);
}

std::string Model::identity() const {
  if (traced)
    return traced->toJson();
  // The name counts, since the artifact's locations hold it.
  return llvm::formatv("{0}\n{1}\n{2}\n", givenName, settings.size(), llvm::join(settings, "\n"))
             .str() +
         moduleText;
}

DictionaryAttr configOf(ModuleOp module) {
  auto config = module->getAttrOfType<DictionaryAttr>(attr::Config);
  return config ? config : DictionaryAttr::get(module.getContext());
}

std::string configToJson(DictionaryAttr config) {
  if (std::optional<Config> family = familyConfig(config))
    return family->toJson();
  llvm::json::Object object;
  for (NamedAttribute item : config) {
    llvm::json::Value value = nullptr;
    std::optional<double> number = numberOf(item.getValue());
    if (auto flag = dyn_cast<BoolAttr>(item.getValue()))
      value = flag.getValue();
    else if (auto text = dyn_cast<StringAttr>(item.getValue()))
      value = text.str();
    else if (number && std::isfinite(*number))
      value = *number;
    object[item.getName().str()] = std::move(value);
  }
  return llvm::formatv("{0:2}\n", llvm::json::Value(std::move(object)));
}

std::string codeDeterminingKeys(DictionaryAttr config) {
  std::optional<Config> family = familyConfig(config);
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (NamedAttribute item : config) {
    StringRef key = item.getName();
    if (key == "model" || (family ? orThrow(family->classOf(key)) != KeyClass::Hyperparameter
                                  : llvm::is_contained(CompileKeys, key)))
      stream << key << '=' << item.getValue() << '\n';
  }
  return text;
}

void setHyperparameters(Artifact &artifact, DictionaryAttr config) {
  for (Entry &entry : artifact.entries)
    for (TensorInfo &argument : entry.arguments)
      if (auto number = numberOf(config.get(argument.name));
          number && argument.role == Role::Hyperparameter)
        argument.defaultValue = number;
}

} // namespace nc
