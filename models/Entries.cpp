#include "models/Entries.h"

#include "dialect/Attributes.h"
#include "models/Layers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace nc::trace {

using llvm::StringRef;

Tensor Step::operator[](const Name &key) {
  if (!hyperparameters.has(key.text)) {
    bool whole = std::holds_alternative<int64_t>(config.get(key.text));
    Tensor given =
        entry.hyperparameter(key, config.number(key.text), whole ? Element::I32 : Element::F32);
    hyperparameters.add(key, convert(given, Element::F32, key.here));
  }
  return hyperparameters[key];
}

//===--- The loss ---===//

Scope Network::declareLoss(Entry &entry) const {
  Scope arguments = declareForward(entry);
  Sizes shape = arguments["tokens"].shape();
  arguments.add("targets", entry.sequences("targets", shape, INT32_MIN, classes()));
  // A model may have a tensor of its own by this name.
  if (weighsTargets() && !arguments.has("weights"))
    arguments.add(TokenWeights, entry.optionalSequences("weights", shape, 1));
  return arguments;
}

Tensors Network::losses(const Scope &arguments) const {
  Tensor each = crossEntropy(logits(arguments), arguments["targets"]);
  Tensor counted = arguments["targets"] >= 0;
  Tensor count = sumAll(convert(counted, Element::F32));
  // The weight of an ignored target may be anything, NaN included.
  Tensor total = sumAll(
      arguments.has(TokenWeights) ? each * select(counted, arguments[TokenWeights], 0) : each);
  return {total / max(count, 1), each};
}

static Tensors meanLoss(const Network &network, const Scope &arguments) {
  return network.losses(arguments);
}

/// Gives the result `loss`, and returns the gradients.
static Scope traceGradients(const Network &network, Entry &entry, Scope arguments,
                            std::optional<Tensor> step) {
  if (network.needsSeed()) {
    Tensor seed = entry.option("seed", 0, Element::I32);
    // A large odd stride keeps the steps of nearby seeds apart.
    constexpr double Stride = 0x61C88647;
    arguments.add(TrainingSeed, step ? seed * Stride + *step : seed);
  }
  auto [losses, gradients] =
      Call("mean_loss", meanLoss, network, arguments).resultsAndGradients([&](StringRef name) {
        return network.trains(name);
      });
  entry.result("loss", losses[0]);
  return gradients;
}

//===--- The entries ---===//

static void traceInit(const Network &network, Entry &entry) {
  Tensor seed = entry.option("seed", 0, Element::I32);
  int64_t index = 0;
  for (const Parameter &parameter : network.parameters())
    entry.result(parameter.name, parameter.initial.draw(parameter.shape, seed, index++));
}

static void traceForward(const Network &network, Entry &entry) {
  entry.result("logits", network.logits(network.declareForward(entry)));
}

static void traceLoss(const Network &network, Entry &entry) {
  Tensors losses = Call("mean_loss", meanLoss, network, network.declareLoss(entry)).results();
  entry.result("loss", losses[0]);
  entry.result("token_losses", losses[1]);
}

static void traceGrad(const Network &network, Entry &entry) {
  for (const auto &[name, gradient] :
       traceGradients(network, entry, network.declareLoss(entry), std::nullopt))
    entry.result("grad." + name, gradient);
}

static void traceTrainStep(const Network &network, Entry &entry) {
  Scope arguments = network.declareLoss(entry);
  Tensor index = entry.state("step", {}, Element::I32);
  Scope gradients = traceGradients(network, entry, arguments, index), parameters;
  for (const auto &[name, gradient] : gradients)
    parameters.add(name, arguments[name]);
  Step step(network.config(), entry, parameters, gradients, convert(index, Element::F32));
  network.update(step);
  entry.result("step", index + 1);
  for (const auto &[name, value] : step.metrics())
    entry.result(name, value);
}

void traceEntries(const Network &network, llvm::function_ref<bool(StringRef)> wanted) {
  constexpr std::array Bodies = {traceInit, traceForward, traceLoss, traceGrad, traceTrainStep};
  for (auto [name, body] : llvm::zip_equal(entryNames(), Bodies))
    if (wanted(name))
      entry(name.str(), [&](Entry &declared) { body(network, declared); });
}

//===--- A family as a network ---===//

static Tensor familyLogits(const Config &config, const Scope &weights, Tensor tokens) {
  return config.family().logits(config, weights, tokens);
}

namespace {

class FamilyNetwork final : public Network {
public:
  explicit FamilyNetwork(const Config &config)
      : given(config), declared(config.family().parameters(config)) {
    for (const Parameter &parameter : declared)
      names.insert(parameter.name);
  }

  const Config &config() const override { return given; }
  std::vector<Parameter> parameters() const override { return declared; }
  bool trains(StringRef name) const override { return names.contains(name); }
  int64_t classes() const override { return given.integer("vocab_size"); }
  void update(Step &step) const override { given.family().update(given, step); }

  Scope declareForward(Entry &entry) const override {
    Scope arguments;
    for (const Parameter &parameter : declared)
      arguments.add(parameter.name, entry.parameter(parameter.name, parameter.shape));
    Shape shape = {given.integer("batch_size"), given.integer(given.family().lengthKey)};
    arguments.add("tokens", entry.sequences("tokens", shape, 0, classes()));
    return arguments;
  }

  Tensor logits(const Scope &arguments) const override {
    Scope weights;
    for (const Parameter &parameter : declared)
      weights.add(parameter.name, arguments[parameter.name]);
    return call("logits", familyLogits, given, weights, arguments["tokens"]);
  }

private:
  const Config &given;
  std::vector<Parameter> declared;
  llvm::StringSet<> names;
};

} // namespace
} // namespace nc::trace

namespace nc {

llvm::ArrayRef<llvm::StringRef> entryNames() {
  static constexpr std::array<llvm::StringRef, 5> Names = {"init", "forward", "loss", "grad",
                                                           "train_step"};
  return Names;
}

llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
traceModel(mlir::MLIRContext &context, const Config &config, llvm::ArrayRef<std::string> entries) {
  if (llvm::Error error = config.validate())
    return error;
  for (const std::string &name : entries)
    if (!llvm::is_contained(entryNames(), name))
      return llvm::createStringError("there is no entry '" + name + "'; the entries are " +
                                     llvm::join(entryNames(), ", "));

  auto module = trace::traceModule(context, [&] {
    trace::traceEntries(trace::FamilyNetwork(config), [&](llvm::StringRef name) {
      return entries.empty() || llvm::is_contained(entries, name);
    });
  });
  if (module)
    (**module)->setAttr(attr::Config, config.toAttribute(context));
  return module;
}

} // namespace nc
