#include "driver/ModelConfig.h"

#include "dialect/Attributes.h"
#include "driver/Messages.h"
#include "models/DeriveEntries.h"
#include "models/Family.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
namespace json = llvm::json;

namespace nc {
namespace {

using Values = std::map<std::string, json::Value>;

json::Value toJson(const Config::Value &value) {
  return std::visit(llvm::makeVisitor([](std::monostate) { return json::Value(nullptr); },
                                      [](const auto &held) { return json::Value(held); }),
                    value);
}

/// Null for what JSON cannot hold.
json::Value toJson(Attribute attribute) {
  if (auto flag = dyn_cast<BoolAttr>(attribute))
    return flag.getValue();
  if (auto text = dyn_cast<StringAttr>(attribute))
    return json::fixUTF8(text.getValue());
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return integer.getValue().signedRoundToDouble();
  if (auto real = dyn_cast<FloatAttr>(attribute); real && std::isfinite(real.getValueAsDouble()))
    return real.getValueAsDouble();
  return nullptr;
}

int64_t rowsOf(const std::string &key, const json::Value &value) {
  int64_t rows = value.getAsNull() ? 0 : value.getAsInteger().value_or(-1);
  if (rows < 0 || rows > INT32_MAX)
    throw Error(key + " in nc.config must be a positive integer");
  return rows;
}

void readDataType(StringRef name, ModelConfig &config) {
  config.fp8 = name == "fp8";
  std::optional<Precision> precision = config.fp8 ? Precision::BF16 : symbolizePrecision(name);
  if (!precision)
    throw Error(unknownName("dtype", name, {"f32", "bf16", "fp8"}));
  config.precision = *precision;
}

ModelConfig fromValues(const Values &values, const Config *family) {
  ModelConfig config;
  json::Object all;
  for (const auto &[key, value] : values) {
    if (key == "dtype")
      readDataType(value.getAsString().value_or(""), config);
    else if (key == "batch_size")
      config.batchSize = rowsOf(key, value);
    else if (key == "micro_batch_size")
      config.microBatchSize = rowsOf(key, value);
    else if (key == "train_length")
      config.trainLength = rowsOf(key, value);
    if (std::optional<double> number = value.getAsNumber())
      config.numbers[key] = *number;
    if (family ? orThrow(family->classOf(key)) != KeyClass::Hyperparameter
               : llvm::is_contained(CompileKeys, key))
      config.codeKeys += llvm::formatv("{0}={1}\n", key, value);
    all[key] = value;
  }
  config.json =
      family ? family->toJson() : llvm::formatv("{0:2}\n", json::Value(std::move(all))).str();
  return config;
}

bool hasKey(const trace::Family &family, StringRef name) {
  return name == "model" ||
         llvm::any_of(family.keys, [&](const trace::Key &key) { return key.name == name; });
}

} // namespace

ModelConfig ModelConfig::of(const Config &config) {
  Values values{{"model", config.family().name}};
  for (const trace::Key &key : config.family().keys)
    values.emplace(key.name, toJson(config.get(key.name)));
  return fromValues(values, &config);
}

ModelConfig ModelConfig::of(DictionaryAttr attribute) {
  Values values;
  for (NamedAttribute item : attribute) {
    json::Value value = toJson(item.getValue());
    // Only a unit stands for no count of rows.
    if (value.getAsNull() && !isa<UnitAttr>(item.getValue()) &&
        llvm::is_contained(CompileKeys, item.getName().getValue()))
      value = "";
    values.emplace(item.getName().str(), std::move(value));
  }
  std::optional<Config> family = familyConfig(attribute);
  bool isFamilyAlone = family && llvm::all_of(values, [&](const auto &item) {
                         return hasKey(family->family(), item.first);
                       });
  return fromValues(values, isFamilyAlone ? &*family : nullptr);
}

void ModelConfig::applyTo(Artifact &artifact) const {
  artifact.config = json;
  for (Entry &entry : artifact.entries)
    for (TensorInfo &argument : entry.arguments)
      if (auto number = numbers.find(argument.name);
          number != numbers.end() && argument.role == Role::Hyperparameter)
        argument.defaultValue = number->second;
}

DictionaryAttr configOf(ModuleOp module) {
  auto config = module->getAttrOfType<DictionaryAttr>(attr::Config);
  return config ? config : DictionaryAttr::get(module.getContext());
}

bool hasDerivedTraining(ModuleOp module) {
  return !llvm::errorToBool(checkDerivable(module, "train_step"));
}

std::optional<Config> familyConfig(DictionaryAttr attribute, const std::string &prefix) {
  auto model = attribute.getNamed("model");
  MLIRContext *context = attribute.getContext();
  std::optional<Config> defaults;
  if (model)
    defaults = expectedToOptional(Config::fromAttribute(DictionaryAttr::get(context, {*model})));
  if (!defaults)
    return std::nullopt;
  // A family's `forward` may have been traced alone, and then trained by derived entries.
  NamedAttrList own(attribute);
  for (const std::string &key : trainingKeys())
    if (!hasKey(defaults->family(), key))
      own.erase(key);
  return orThrow(Config::fromAttribute(own.getDictionary(context)), prefix + "in nc.config: ");
}

} // namespace nc
