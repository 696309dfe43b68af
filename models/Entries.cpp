// Traces any family to the entries init, forward, loss, grad and train_step.
#include "dialect/Attributes.h"
#include "models/Family.h"
#include "models/Layers.h"

#include "llvm/ADT/StringExtras.h"

namespace nc::trace {

Tensor Step::operator[](const Name &key) {
  if (!hyperparameters.has(key.text)) {
    bool whole = std::holds_alternative<int64_t>(config.get(key.text));
    Tensor given =
        entry.hyperparameter(key, config.number(key.text), whole ? Element::I32 : Element::F32);
    hyperparameters.add(key, convert(given, Element::F32, key.here));
  }
  return hyperparameters[key];
}

static Scope declareParameters(const Config &config, Entry &entry) {
  Scope weights;
  for (const Parameter &parameter : config.family().parameters(config))
    weights.add(parameter.name, entry.parameter(parameter.name, parameter.shape));
  return weights;
}

static Tensor declareTokens(const Config &config, Entry &entry, const Name &name, int64_t low) {
  Shape shape = {config.integer("batch_size"), config.integer(config.family().lengthKey)};
  return entry.sequences(name, shape, low, config.integer("vocab_size"));
}

static Tensor logits(const Config &config, const Scope &weights, Tensor tokens) {
  return config.family().logits(config, weights, tokens);
}

/// The mean over the counted targets, or 0 if there are none; then each token's loss.
static Tensors meanLoss(const Config &config, const Scope &weights, Tensor tokens, Tensor targets) {
  Tensor losses = crossEntropy(call("logits", logits, config, weights, tokens), targets);
  Tensor count = sumAll(convert(targets >= 0, Element::F32));
  Tensor total = sumAll(losses);
  return {total / max(count, 1), losses};
}

namespace {

/// The arguments that `loss`, `grad` and `train_step` begin with.
struct Batch {
  Batch(const Config &config, Entry &entry)
      : weights(declareParameters(config, entry)),
        tokens(declareTokens(config, entry, "tokens", 0)),
        targets(declareTokens(config, entry, "targets", INT32_MIN)) {}

  Scope weights;
  Tensor tokens, targets;
};

} // namespace

static void traceInit(const Config &config, Entry &entry) {
  Tensor seed = entry.option("seed", 0, Element::I32);
  int64_t index = 0;
  for (const Parameter &parameter : config.family().parameters(config))
    entry.result(parameter.name, parameter.initial.draw(parameter.shape, seed, index++));
}

static void traceForward(const Config &config, Entry &entry) {
  Scope weights = declareParameters(config, entry);
  Tensor tokens = declareTokens(config, entry, "tokens", 0);
  entry.result("logits", call("logits", logits, config, weights, tokens));
}

static void traceLoss(const Config &config, Entry &entry) {
  auto [weights, tokens, targets] = Batch(config, entry);
  Tensors losses = call("mean_loss", meanLoss, config, weights, tokens, targets);
  entry.result("loss", losses[0]);
  entry.result("token_losses", losses[1]);
}

/// Gives the result `loss`, and returns the gradients.
static Scope traceGradients(const Config &config, Entry &entry, const Batch &batch) {
  auto [losses, gradients] =
      differentiate("mean_loss", meanLoss, config, batch.weights, batch.tokens, batch.targets);
  entry.result("loss", losses[0]);
  return gradients;
}

static void traceGrad(const Config &config, Entry &entry) {
  for (const auto &[name, gradient] : traceGradients(config, entry, Batch(config, entry)))
    entry.result("grad." + name, gradient);
}

static void traceTrainStep(const Config &config, Entry &entry) {
  Batch batch(config, entry);
  Tensor index = entry.state("step", {}, Element::I32);
  Scope gradients = traceGradients(config, entry, batch);
  Step step(config, entry, batch.weights, gradients, convert(index, Element::F32));
  config.family().update(config, step);
  entry.result("step", index + 1);
}

} // namespace nc::trace

namespace nc {

llvm::ArrayRef<llvm::StringRef> entryNames() {
  static constexpr std::array<llvm::StringRef, 5> Names = {"init", "forward", "loss", "grad",
                                                           "train_step"};
  return Names;
}

llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
traceModel(mlir::MLIRContext &context, const Config &config, llvm::ArrayRef<std::string> entries) {
  using namespace trace;
  constexpr std::array Bodies = {traceInit, traceForward, traceLoss, traceGrad, traceTrainStep};
  if (llvm::Error error = config.validate())
    return error;
  for (const std::string &name : entries)
    if (!llvm::is_contained(entryNames(), name))
      return llvm::createStringError("there is no entry '" + name + "'; the entries are " +
                                     llvm::join(entryNames(), ", "));

  auto module = traceModule(context, [&] {
    for (auto [name, body] : llvm::zip_equal(entryNames(), Bodies))
      if (entries.empty() || llvm::is_contained(entries, name))
        entry(name.str(), [&](Entry &declared) { body(config, declared); });
  });
  if (module)
    (**module)->setAttr(attr::Config, config.toAttribute(context));
  return module;
}

} // namespace nc
