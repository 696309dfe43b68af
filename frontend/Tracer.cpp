#include "frontend/Tracer.h"
#include "dialect/Attributes.h"
#include "dialect/ir/Verify.h"
#include "frontend/Active.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/SaveAndRestore.h"

#include <stdexcept>

using namespace mlir;

namespace nc::trace {
namespace {

struct Trace {
  explicit Trace(ModuleOp module) : module(module), builder(module.getContext()) {
    for (auto function : module.getOps<func::FuncOp>())
      usesOfName[function.getName()] = 1;
  }

  ModuleOp module;
  OpBuilder builder;
  llvm::StringMap<func::FuncOp> functionsByKey;
  llvm::StringMap<int> usesOfName;
};

/// Unwinds only the model's code and ours, never MLIR's.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

thread_local Trace *active = nullptr;

} // namespace

static Trace &current() {
  if (!active)
    llvm::reportFatalUsageError("tensors can be used only inside traceModule");
  return *active;
}

/// The path from the project's root, so that a traced file is the same wherever ncc was built.
static StringRef fileOf(Here here) {
  StringRef root = __FILE__, file = here.file_name();
  if (root.consume_back("frontend/Tracer.cpp"))
    file.consume_front(root);
  return file;
}

static Location locationOf(Here here) {
  return FileLineColLoc::get(current().module.getContext(), fileOf(here), here.line(),
                             here.column());
}

void fail(Here here, const Twine &message) {
  throw Failure(
      (fileOf(here) + ":" + Twine(here.line()) + ":" + Twine(here.column()) + ": " + message)
          .str());
}

Build buildAt(Here here) {
  if (!current().builder.getInsertionBlock())
    fail(here, "tensors can be used only inside an entry");
  return {current().builder, locationOf(here)};
}

Type elementType(Element element) {
  Builder &builder = current().builder;
  if (element == Element::F32)
    return builder.getF32Type();
  return builder.getIntegerType(element == Element::I32 ? 32 : 1);
}

static llvm::Error verifyTraced(ModuleOp module) {
  std::string first;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    if (!first.empty())
      return;
    if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
      first = llvm::formatv("{0}:{1}:{2}: ", place.getFilename().getValue(), place.getLine(),
                            place.getColumn());
    first += diagnostic.str();
  });
  if (failed(verify(module)) || failed(verifyModel(module)))
    return llvm::createStringError(first);
  return llvm::Error::success();
}

llvm::Expected<OwningOpRef<ModuleOp>> traceModule(MLIRContext &context, function_ref<void()> body) {
  context.loadDialect<NcDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  (*module)->setAttr(attr::Version, Builder(&context).getI64IntegerAttr(ModuleVersion));
  if (llvm::Error error = extendModule(*module, body))
    return error;
  return module;
}

llvm::Error extendModule(ModuleOp module, function_ref<void()> body) {
  Trace trace(module);
  llvm::SaveAndRestore scope(active, &trace);
  try {
    body();
  } catch (const Failure &failure) {
    return llvm::createStringError(Twine(failure.what()));
  }
  return verifyTraced(module);
}

//===--- Scopes ---===//

void Scope::add(const Name &name, Tensor tensor) {
  if (!positions.try_emplace(name.text, members.size()).second)
    fail(name.here, "there are two tensors named '" + name.text + "'");
  members.emplace_back(name.text, tensor);
}

Tensor Scope::operator[](const Name &name) const {
  auto found = positions.find(name.text);
  if (found == positions.end())
    fail(name.here, "there is no tensor named '" + name.text + "'");
  return members[found->second].second;
}

Scope Scope::in(const std::string &prefix) const {
  Scope inner;
  std::string dotted = prefix + ".";
  for (const auto &[name, tensor] : members)
    if (name.starts_with(dotted))
      inner.add(name.substr(dotted.size()), tensor);
  return inner;
}

//===--- Functions ---===//

/// Appends a function whose arguments and ops `body` adds, and whose type follows from them.
static func::FuncOp traceFunction(StringRef name, Here here, function_ref<Tensors(Block &)> body) {
  Trace &trace = current();
  OpBuilder::InsertionGuard guard(trace.builder);
  trace.builder.setInsertionPointToEnd(trace.module.getBody());
  auto function = func::FuncOp::create(trace.builder, locationOf(here), name,
                                       trace.builder.getFunctionType({}, {}));
  Block &block = *function.addEntryBlock();
  trace.builder.setInsertionPointToEnd(&block);
  auto results = llvm::map_to_vector(body(block), [](Tensor x) { return x.value(); });
  func::ReturnOp::create(trace.builder, function.getLoc(), results);
  function.setType(
      trace.builder.getFunctionType(block.getArgumentTypes(), ValueRange(results).getTypes()));
  // The file then reads from the smallest pieces up, each before its first use.
  function->moveBefore(trace.module.getBody(), trace.module.getBody()->end());
  return function;
}

static Location argumentLocation(const std::string &name, Here here) {
  if (name.empty())
    return locationOf(here);
  return NameLoc::get(current().builder.getStringAttr(name));
}

Tensor Entry::described(const Name &name, RankedTensorType type, NamedAttrList given) {
  Tensor tensor(body.addArgument(type, argumentLocation(name.text, name.here)));
  arguments.add(name, tensor);
  given.set(attr::Name, current().builder.getStringAttr(name.text));
  attributes.push_back(std::move(given));
  return tensor;
}

Tensor Entry::argument(const Name &name, StringRef role, Sizes shape, Element element) {
  checkShape(shape, name.here);
  Tensor tensor = described(name, RankedTensorType::get(shape, elementType(element)), {});
  attributes.back().set(attr::Role, current().builder.getStringAttr(role));
  return tensor;
}

static Attribute numberAttr(double number, Element element) {
  if (element == Element::F32)
    return current().builder.getF64FloatAttr(number);
  return current().builder.getI64IntegerAttr(static_cast<int64_t>(number));
}

Tensor Entry::parameter(const Name &name, Sizes shape) {
  return argument(name, "parameter", shape, Element::F32);
}

Tensor Entry::state(const Name &name, Sizes shape, Element element) {
  return argument(name, "state", shape, element);
}

Tensor Entry::hyperparameter(const Name &name, double initial, Element element) {
  Tensor tensor = argument(name, "hyperparameter", {}, element);
  attributes.back().set(attr::Default, numberAttr(initial, element));
  return tensor;
}

Tensor Entry::option(const Name &name, double initial, Element element) {
  Tensor tensor = argument(name, "input", {}, element);
  attributes.back().set(attr::Default, numberAttr(initial, element));
  return tensor;
}

Tensor Entry::batch(const Name &name, Sizes shape, Element element) {
  Tensor tensor = argument(name, "input", shape, element);
  attributes.back().set(attr::BatchAxis, current().builder.getI64IntegerAttr(0));
  return tensor;
}

Tensor Entry::sequences(const Name &name, Sizes shape, int64_t low, int64_t high) {
  Tensor tensor = batch(name, shape, Element::I32);
  attributes.back().set(attr::TimeAxis, current().builder.getI64IntegerAttr(1));
  attributes.back().set(attr::Range, current().builder.getDenseI64ArrayAttr({low, high}));
  return tensor;
}

Tensor Entry::optionalSequences(const Name &name, Sizes shape, double initial) {
  Tensor tensor = batch(name, shape);
  attributes.back().set(attr::TimeAxis, current().builder.getI64IntegerAttr(1));
  attributes.back().set(attr::Default, numberAttr(initial, Element::F32));
  return tensor;
}

void entry(const Name &name, function_ref<void(Entry &)> body) {
  Builder &builder = current().builder;
  if (current().usesOfName[name.text]++)
    fail(name.here, "there is already a function named '" + name.text + "'");
  SmallVector<DictionaryAttr> onArguments, onResults;
  func::FuncOp function = traceFunction(name.text, name.here, [&](Block &block) {
    Entry declared(block);
    body(declared);
    for (const NamedAttrList &attributes : declared.attributes)
      onArguments.push_back(attributes.getDictionary(builder.getContext()));
    Tensors results;
    for (const auto &[resultName, tensor] : declared.results) {
      results.push_back(tensor);
      onResults.push_back(builder.getDictionaryAttr(
          builder.getNamedAttr(attr::Name, builder.getStringAttr(resultName))));
    }
    return results;
  });
  function.setAllArgAttrs(onArguments);
  function.setAllResultAttrs(onResults);
}

//===--- Calls ---===//

void Call::addToKey(StringRef part) { key += settingKey(part.size()) + part.str(); }

void Call::add(Tensor tensor) {
  // Types are uniqued, so the address stands for the type.
  addToKey(settingKey(reinterpret_cast<uintptr_t>(tensor.value().getType().getAsOpaquePointer())));
  operands.push_back(tensor.value());
  names.emplace_back();
}

void Call::add(const Scope &scope) {
  addToKey(settingKey(scope.end() - scope.begin()));
  for (const auto &[name, tensor] : scope) {
    add(tensor);
    addToKey(name);
    names.back() = name;
  }
}

Tensor Call::take(Tensor, ValueRange &inner) {
  Tensor first(inner.front());
  inner = inner.drop_front();
  return first;
}

Scope Call::take(const Scope &scope, ValueRange &inner) {
  Scope taken;
  for (const auto &[name, tensor] : scope)
    taken.add(name, take(tensor, inner));
  return taken;
}

void Call::findOrTrace(const std::string &name, function_ref<Tensors(ValueRange)> body) {
  Trace &trace = current();
  function = trace.functionsByKey.lookup(key);
  if (function)
    return;
  std::string symbol = name;
  while (trace.usesOfName.contains(symbol))
    symbol = name + "." + std::to_string(trace.usesOfName[name]++);
  trace.usesOfName[symbol] = 1;
  function = traceFunction(symbol, here, [&](Block &block) {
    for (auto [operand, operandName] : llvm::zip(operands, names))
      block.addArgument(operand.getType(), argumentLocation(operandName, here));
    return body(block.getArguments());
  });
  function.setPrivate();
  trace.functionsByKey[key] = function;
}

static Tensors tensorsOf(ValueRange values) {
  return llvm::map_to_vector<4>(values, [](Value value) { return Tensor(value); });
}

Tensors call(func::FuncOp function, ArrayRef<Tensor> operands, Here here) {
  auto values = llvm::map_to_vector(operands, [](Tensor x) { return x.value(); });
  return tensorsOf(buildAt(here).op<func::CallOp>(function, values).getResults());
}

Tensors Call::results() const {
  return tensorsOf(buildAt(here).op<func::CallOp>(function, operands).getResults());
}

std::pair<Tensors, Scope> Call::resultsAndGradients(function_ref<bool(StringRef)> wanted) const {
  func::FuncOp callee = function;
  SmallVector<Type> types(callee.getResultTypes());
  SmallVector<int64_t> wrt;
  for (auto [index, name] : llvm::enumerate(names)) {
    if (name.empty() || (wanted && !wanted(name)))
      continue;
    wrt.push_back(static_cast<int64_t>(index));
    types.push_back(operands[index].getType());
  }
  ValueRange outputs =
      buildAt(here).op<GradOp>(types, callee.getName(), operands, wrt).getOutputs();
  Scope gradients;
  for (auto [index, gradient] : llvm::zip(wrt, outputs.take_back(wrt.size())))
    gradients.add({names[index], here}, Tensor(gradient));
  return {tensorsOf(outputs.drop_back(wrt.size())), std::move(gradients)};
}

} // namespace nc::trace
