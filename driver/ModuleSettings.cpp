#include "driver/ModuleSettings.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"
#include "driver/Messages.h"
#include "driver/ModelConfig.h"
#include "models/DeriveEntries.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;

namespace nc {
namespace {

std::optional<double> numberOf(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().roundToDouble(!integer.getType().isInteger(1));
  return std::nullopt;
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

class ModuleSettings {
public:
  ModuleSettings(ModuleOp module, const std::string &name)
      : module(module), name(name), builder(module), config(configOf(module)),
        family(familyConfig(configOf(module), name + ": ")),
        hyperparameters(hyperparametersOf(module)) {
    if (hasDerivedTraining(module))
      training = orThrow(trainingConfig(configOf(module)));
  }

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
    bool isFixed = llvm::is_contained(CompileKeys, key);
    if (training && llvm::is_contained(trainingKeys(), key)) {
      orThrow(training->set(setting), prefix);
      config.set(key, training->toAttribute(*builder.getContext()).get(key));
      isFixed = orThrow(training->classOf(key)) != KeyClass::Hyperparameter;
    } else if (family && (!isArgument || config.get(key))) {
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
    if (isCompiled && isFixed)
      throw Error(llvm::formatv("{0} was fixed when {1} was compiled; apply it with `ncc trace {1} "
                                "-o model.mlir && ncc model.mlir --set {2}`",
                                key, name, setting));
    for (auto [at, end] = hyperparameters.equal_range(key.str()); at != end; ++at)
      if (auto number = numberOf(config.get(key)))
        setDefault(at->second, *number, prefix);
  }

  bool canHonourRows(Attribute rows) {
    // Sampling asks any `forward` for one row, and makes do with what it gets.
    if (training || !numberOf(rows) || (numberOf(rows) == 1 && module.lookupSymbol("forward")))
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
      if (training)
        llvm::append_range(known, trainingKeys());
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
  /// Set where `train_step` is derived.
  std::optional<Config> training;
  std::multimap<std::string, Hyperparameter> hyperparameters;
};

} // namespace

void applySettings(ModuleOp module, const std::string &name, ArrayRef<std::string> settings,
                   bool isCompiled) {
  ModuleSettings(module, name).apply(settings, isCompiled);
}

} // namespace nc
