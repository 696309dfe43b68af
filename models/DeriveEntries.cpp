#include "models/DeriveEntries.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"
#include "models/Entries.h"
#include "models/Optimizers.h"
#include "models/ParameterUses.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using func::FuncOp;
using llvm::createStringError;

namespace nc {

#define GEN_PASS_DECL
#define GEN_PASS_DEF_DERIVEENTRIES
#include "models/DeriveEntries.h.inc"

//===--- The config ---===//

static const trace::Schema &trainingSchema() {
  using trace::Key;
  // A rate that a pretrained model takes without a warm-up.
  constexpr double Rate = 1e-4;
  static const trace::Schema schema(
      "a derived train_step",
      trace::withCosineAdamKeys(Rate, 0, 2000,
                                {Key::text("optimizer", "adamw", {"adamw", "muon"}),
                                 Key::integer("train_length", std::nullopt, 1, trace::MaxLength),
                                 Key::number("muon_momentum", 0.95, 0, 1).tunable()}));
  return schema;
}

std::vector<std::string> trainingKeys() {
  std::vector<std::string> names;
  for (const trace::Key &key : trainingSchema().keys)
    names.push_back(key.name.str());
  return names;
}

llvm::Expected<Config> trainingConfig(DictionaryAttr given) {
  Config config(trainingSchema());
  for (const trace::Key &key : trainingSchema().keys)
    if (Attribute value = given ? given.get(key.name) : nullptr)
      if (llvm::Error error = config.setFromAttribute(key.name, value))
        return createStringError("in nc.config: " + toString(std::move(error)));
  return config;
}

//===--- The module's own functions ---===//

namespace {

struct Argument {
  RankedTensorType type;
  NamedAttrList attributes;

  bool hasRole(StringRef role) const {
    auto given = dyn_cast_if_present<StringAttr>(attributes.get(attr::Role));
    return (given ? given.getValue() : "input") == role;
  }
  bool isTrained() const {
    return hasRole("parameter") && type.getElementType().isF32() && !attributes.get(attr::Frozen);
  }
  bool holdsIds() const {
    return hasRole("input") && type.getRank() == 2 && type.getElementType().isInteger(32);
  }
};

/// By name, in a function's order.
using Arguments = llvm::MapVector<std::string, Argument, llvm::StringMap<unsigned>>;

/// The functions that the entries are built around, once they are known to fit.
struct Parts {
  /// Says why, if they do not.
  llvm::Error read(ModuleOp module);

  FuncOp forward, loss, trainingForward, trainingLoss;
  /// The tokens go by `tokens` here, whatever `forward` calls them.
  Arguments ofForward;
  /// Of the module's own loss, if it has one.
  Arguments ofLoss;
  /// All of those. A parameter that the loss lacks is frozen.
  Arguments all;
  unsigned tokensIndex = 0;

private:
  llvm::Error readForward();
  llvm::Error readLoss();
  llvm::Error checkTrainingFunctions();
};

} // namespace

static FuncOp findEntry(ModuleOp module, StringRef name) {
  auto function = module.lookupSymbol<FuncOp>(name);
  return function && function.isPublic() ? function : nullptr;
}

static Arguments argumentsOf(FuncOp function, std::optional<unsigned> tokens = {}) {
  Arguments arguments;
  for (unsigned i : llvm::seq(function.getNumArguments()))
    arguments[i == tokens ? "tokens" : argumentName(function, i)] = {
        typeOf(function.getArgument(i)), function.getArgAttrDict(i)};
  return arguments;
}

static bool givesLoss(FuncOp function) {
  return function.getNumResults() > 0 &&
         function.getResultTypes()[0] ==
             RankedTensorType::get({}, Float32Type::get(function.getContext()));
}

llvm::Error Parts::readForward() {
  Arguments named = argumentsOf(forward);
  SmallVector<unsigned> candidates;
  for (auto [index, argument] : llvm::enumerate(named))
    if (argument.second.holdsIds() && (argument.first == "tokens" || !named.contains("tokens")))
      candidates.push_back(index);
  if (candidates.size() != 1)
    return createStringError("@forward does not take tokens, an i32 input of [batch, time]");
  tokensIndex = candidates.front();
  ofForward = argumentsOf(forward, tokensIndex);
  for (auto [name, axis] : {std::pair(attr::BatchAxis, 0), std::pair(attr::TimeAxis, 1)})
    if (auto stated = forward.getArgAttrOfType<IntegerAttr>(tokensIndex, name);
        stated && stated.getInt() != axis)
      return createStringError("the tokens of @forward are not laid out as [batch, time]");

  auto logits =
      forward.getNumResults() == 1 ? cast<RankedTensorType>(forward.getResultTypes()[0]) : nullptr;
  if (!logits || !logits.getElementType().isF32() || logits.getRank() != 3 ||
      logits.getShape().drop_back() != ofForward["tokens"].type.getShape())
    return createStringError("@forward does not give logits alone, an f32 [batch, time, classes]");
  if (llvm::none_of(ofForward, [](auto &each) { return each.second.hasRole("parameter"); }))
    return createStringError(R"(no argument of @forward has nc.role = "parameter")");
  return llvm::Error::success();
}

llvm::Error Parts::readLoss() {
  all = ofLoss = argumentsOf(loss);
  for (const char *name : {"tokens", "targets"})
    if (!all.contains(name) || !all[name].holdsIds())
      return createStringError(Twine("@loss does not take ") + name +
                               ", an i32 input of [batch, time]");
  if (!givesLoss(loss))
    return createStringError("the first result of @loss is not an f32 of rank 0");
  // A checkpoint holds the arguments of train_step, and must serve @forward too.
  Attribute frozen = UnitAttr::get(loss.getContext());
  for (const auto &[name, argument] : ofForward)
    if (argument.hasRole("parameter"))
      if (auto [at, isNew] = all.insert({name, argument}); isNew || !argument.isTrained())
        at->second.attributes.set(attr::Frozen, frozen);
  return llvm::Error::success();
}

llvm::Error Parts::checkTrainingFunctions() {
  auto takesSeedAfter = [](FuncOp function, SmallVector<Type> types) {
    types.push_back(RankedTensorType::get({}, IntegerType::get(function.getContext(), 32)));
    return llvm::equal(function.getArgumentTypes(), types);
  };
  SmallVector<Type> types(forward.getArgumentTypes());
  if (trainingForward && (!takesSeedAfter(trainingForward, types) ||
                          trainingForward.getResultTypes() != forward.getResultTypes()))
    return createStringError("@training_forward must take the arguments of @forward and then a "
                             "tensor<i32> seed, and give the same result");
  types.push_back(ofForward["tokens"].type);
  if (loss)
    types = SmallVector<Type>(loss.getArgumentTypes());
  if (trainingLoss && (!takesSeedAfter(trainingLoss, types) || !givesLoss(trainingLoss)))
    return createStringError(Twine("@training_loss must take the arguments of ") +
                             (loss ? "@loss" : "@forward, the targets") +
                             " and then a tensor<i32> seed, and give an f32 of rank 0");
  return llvm::Error::success();
}

llvm::Error Parts::read(ModuleOp module) {
  if (findEntry(module, "train_step"))
    return createStringError("the module has a train_step of its own");
  forward = findEntry(module, "forward");
  if (!forward)
    return createStringError("the module has no public @forward");
  if (llvm::any_of(module.getOps<FuncOp>(), [](FuncOp f) { return f->hasAttr(attr::Kernel); }))
    return createStringError("the module holds kernels already");
  loss = findEntry(module, "loss");
  trainingForward = module.lookupSymbol<FuncOp>("training_forward");
  trainingLoss = module.lookupSymbol<FuncOp>("training_loss");
  if (llvm::Error error = readForward())
    return error;
  all = ofForward;
  if (llvm::Error error = loss ? readLoss() : llvm::Error::success())
    return error;
  return checkTrainingFunctions();
}

//===--- The network ---===//

namespace trace {
namespace {

/// A vector may be stored with axes of size 1 around it.
bool isMatrix(Sizes shape) {
  return llvm::count_if(shape, [](int64_t size) { return size > 1; }) >= 2;
}

class ModuleNetwork final : public Network {
public:
  ModuleNetwork(Parts parts, Config config)
      : parts(std::move(parts)), given(std::move(config)),
        uses(this->parts.forward, this->parts.tokensIndex) {}

  const Config &config() const override { return given; }
  int64_t classes() const override {
    return shapeOf(FuncOp(parts.forward).front().back().getOperand(0)).back();
  }

  bool trains(StringRef name) const override {
    const auto *found = parts.all.find(name.str());
    return found != parts.all.end() && found->second.isTrained();
  }

  bool needsSeed() const override {
    return parts.trainingLoss || (parts.trainingForward && !parts.loss);
  }

  std::vector<Parameter> parameters() const override {
    std::vector<Parameter> found;
    for (const auto &[name, argument] : parts.all)
      if (argument.hasRole("parameter"))
        found.push_back({name, Shape(argument.type.getShape()), initializerOf(name, argument)});
    return found;
  }

  Scope declareForward(Entry &entry) const override { return declare(entry, parts.ofForward); }

  Tensor logits(const Scope &arguments) const override {
    bool isTraining = arguments.has(TrainingSeed);
    Tensors operands = pick(arguments, parts.ofForward);
    if (isTraining)
      operands.push_back(arguments[TrainingSeed]);
    return call(isTraining ? parts.trainingForward : parts.forward, operands).front();
  }

  Scope declareLoss(Entry &entry) const override {
    return parts.loss ? declare(entry, parts.all) : Network::declareLoss(entry);
  }

  Tensors losses(const Scope &arguments) const override {
    bool isTraining = arguments.has(TrainingSeed) && parts.trainingLoss;
    if (!isTraining && !parts.loss)
      return Network::losses(arguments);
    Tensors operands = pick(arguments, parts.loss ? parts.ofLoss : parts.ofForward);
    if (!parts.loss)
      operands.push_back(arguments["targets"]);
    if (isTraining)
      operands.push_back(arguments[TrainingSeed]);
    return {call(isTraining ? parts.trainingLoss : parts.loss, operands).front()};
  }

  bool weighsTargets() const override { return !parts.trainingLoss; }

  void update(Step &step) const override {
    auto decays = [&](StringRef name) { return isMatrix(step.parameters[name.str()].shape()); };
    clippedAdamW(step, decays, [&](StringRef name) {
      ParameterUse use = useOf(name);
      return given.text("optimizer") == "muon" && step.parameters[name.str()].rank() == 2 &&
             decays(name) && use.isMultiplied && !use.isTable && !use.isHead;
    });
  }

private:
  ParameterUse useOf(StringRef name) const {
    const auto *found = parts.ofForward.find(name.str());
    return found == parts.ofForward.end() ? ParameterUse()
                                          : uses.arguments[found - parts.ofForward.begin()];
  }

  Initializer initializerOf(StringRef name, const Argument &argument) const {
    Attribute stated = argument.attributes.get(attr::Default);
    if (auto real = dyn_cast_if_present<FloatAttr>(stated))
      return Initializer::constant(real.getValueAsDouble());
    if (auto integer = dyn_cast_if_present<IntegerAttr>(stated))
      return Initializer::constant(integer.getValue().roundToDouble(!isa<BoolAttr>(stated)));
    ParameterUse use = useOf(name);
    if (use.isMultiplied || use.isTable || (isMatrix(argument.type.getShape()) && !use.isGain))
      return Initializer::normal(0.02);
    return Initializer::constant(use.isGain ? 1 : 0);
  }

  Scope declare(Entry &entry, const Arguments &arguments) const {
    Scope declared;
    for (auto [name, argument] : arguments) {
      if (name == "tokens" && !argument.attributes.get(attr::Range))
        argument.attributes.set(attr::Range,
                                DenseI64ArrayAttr::get(argument.type.getContext(),
                                                       {0, uses.vocabulary.value_or(classes())}));
      declared.add(name, entry.described(name, argument.type, argument.attributes));
    }
    return declared;
  }

  static Tensors pick(const Scope &arguments, const Arguments &wanted) {
    return llvm::map_to_vector<4>(wanted, [&](auto &each) { return arguments[each.first]; });
  }

  Parts parts;
  Config given;
  ParameterUses uses;
};

} // namespace
} // namespace trace

//===--- Deriving ---===//

/// Whether `entry` has an argument or a result of its own that is called `name`.
static bool reserves(const Parts &parts, StringRef entry, StringRef name) {
  if (entry == "init")
    return false;
  if (name == trace::TokenWeights || name == trace::TrainingSeed || name == "loss" ||
      name == "token_losses" || (name == "targets" && !parts.loss))
    return true;
  if (name == "seed")
    return entry != "loss" && (parts.trainingForward || parts.trainingLoss);
  if (name.consume_front("first.") || name.consume_front("second.") || name.consume_front("grad."))
    return parts.all.contains(name.str());
  return entry == "train_step" &&
         (name == "step" || name == trace::RateMetric || name == trace::NormMetric ||
          llvm::is_contained(
              llvm::map_range(trainingSchema().keys, [](auto &key) { return key.name; }), name));
}

static llvm::Error checkDerivable(ModuleOp module, const Parts &parts, StringRef entry) {
  if (!llvm::is_contained(entryNames(), entry) || findEntry(module, entry))
    return createStringError("it is no entry that the module lacks");
  for (const auto &[name, argument] : parts.all) {
    if (reserves(parts, entry, name))
      return createStringError("the model has an argument named '" + name +
                               "', a name that the entry needs");
    bool isKnown = argument.isTrained() || (argument.attributes.get(attr::Default) &&
                                            argument.type.getElementType().isF32());
    if (entry == "init" && argument.hasRole("parameter") && !isKnown)
      return createStringError("the frozen parameter '" + name +
                               "' has no value to start from; give weights, as with --init-from");
  }
  if (entry == "init" || entry == "loss")
    return llvm::Error::success();
  if (llvm::none_of(parts.all, [](auto &each) { return each.second.isTrained(); }))
    return createStringError("every parameter is frozen");
  if (llvm::any_of(module.getOps<FuncOp>(), [](FuncOp f) { return !f.getOps<LoopOp>().empty(); }))
    return createStringError("nc.loop has no gradient");
  if (entry == "grad")
    return llvm::Error::success();
  return trainingConfig(module->getAttrOfType<DictionaryAttr>(attr::Config)).takeError();
}

llvm::Error checkDerivable(ModuleOp module, StringRef entry) {
  Parts parts;
  if (llvm::Error error = parts.read(module))
    return error;
  return checkDerivable(module, parts, entry);
}

/// Says of the tokens and targets that they are [batch, time], so that passes can resize them.
static void markSequences(const Parts &parts) {
  auto mark = [](FuncOp function, unsigned index) {
    Builder builder(function);
    function.setArgAttr(index, attr::BatchAxis, builder.getI64IntegerAttr(0));
    function.setArgAttr(index, attr::TimeAxis, builder.getI64IntegerAttr(1));
  };
  mark(parts.forward, parts.tokensIndex);
  for (auto [index, argument] : llvm::enumerate(parts.ofLoss))
    if (argument.first == "tokens" || argument.first == "targets")
      mark(parts.loss, index);
}

llvm::Error deriveEntries(ModuleOp module, ArrayRef<std::string> entries) {
  Parts parts;
  if (llvm::Error error = parts.read(module))
    return error;
  for (const std::string &entry : entries)
    if (llvm::Error error = checkDerivable(module, parts, entry))
      return error;
  markSequences(parts);
  cantFail(parts.read(module));

  SymbolTable symbols(module);
  for (const std::string &entry : entries)
    if (Operation *helper = symbols.lookup(entry))
      std::ignore = symbols.renameToUnique(helper, {});

  auto written = module->getAttrOfType<DictionaryAttr>(attr::Config);
  bool trains = llvm::is_contained(entries, "train_step");
  Config config = cantFail(trainingConfig(trains ? written : nullptr));
  if (trains) {
    NamedAttrList keys(written);
    DictionaryAttr values = config.toAttribute(*module.getContext());
    for (const trace::Key &key : trainingSchema().keys)
      keys.set(key.name, values.get(key.name));
    module->setAttr(attr::Config, keys.getDictionary(module.getContext()));
  }
  return trace::extendModule(module, [&] {
    trace::traceEntries(trace::ModuleNetwork(parts, config),
                        [&](StringRef name) { return llvm::is_contained(entries, name); });
  });
}

namespace {

struct DeriveEntries : impl::DeriveEntriesBase<DeriveEntries> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyModel(module)))
      return signalPassFailure();
    if (findEntry(module, "train_step"))
      return;
    if (!optimizer.empty()) {
      NamedAttrList keys(module->getAttrOfType<DictionaryAttr>(attr::Config));
      keys.set("optimizer", StringAttr::get(&getContext(), optimizer));
      module->setAttr(attr::Config, keys.getDictionary(&getContext()));
    }
    std::vector<std::string> entries;
    for (StringRef entry : entryNames())
      if (entry == "train_step" || !errorToBool(checkDerivable(module, entry)))
        entries.push_back(entry.str());
    if (llvm::Error error = deriveEntries(module, entries)) {
      emitError(module.getLoc(), "cannot derive train_step: ") << toString(std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace

void registerDeriveEntriesPass() {
  registerPass([] { return createDeriveEntries(); });
}

} // namespace nc
