// Verifies the attributes of Attributes.h, and the rules that span a whole module.
#include "dialect/Attributes.h"
#include "dialect/ir/Collectives.h"
#include "dialect/ir/Schedule.h"
#include "dialect/ir/Verify.h"

#include "dialect/ir/Narrow.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;

namespace nc {

//===--- Attributes ---===//

static std::optional<int64_t> integerOf(Attribute attribute) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  if (!integer || !integer.getType().isSignlessInteger() || integer.getValue().getBitWidth() > 64)
    return std::nullopt;
  return integer.getInt();
}

static std::string nameOr(Attribute name, StringRef prefix, unsigned index) {
  auto text = dyn_cast_if_present<StringAttr>(name);
  return text ? text.str() : (prefix + Twine(index)).str();
}

std::string argumentName(func::FuncOp entry, unsigned index) {
  return nameOr(entry.getArgAttr(index, attr::Name), "arg", index);
}

std::string resultName(func::FuncOp entry, unsigned index) {
  return nameOr(entry.getResultAttr(index, attr::Name), "result", index);
}

LogicalResult NcDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, const Twine &rule) -> LogicalResult {
    if (holds)
      return success();
    return emitError(op->getLoc())
           << name << " must be " << rule << ", but got " << value << " on " << op->getName();
  };
  if (name == attr::Backward)
    return expect(isa<UnitAttr>(value), "a flag without a value");
  if (name == attr::Origin)
    return expect(isa<StringAttr>(value), "a string");
  if (name == attr::Kernel)
    return expect(isa<func::FuncOp>(op) && cast<func::FuncOp>(op).isPrivate(),
                  "on a private function");
  if (name == attr::Schedule)
    return expect(isa<ScheduleAttr>(value) && op->hasAttr(attr::Kernel),
                  "a #nc.schedule<...> on a kernel");
  if (name == attr::FrameBytes || name == attr::TeamOffset)
    return expect(integerOf(value).value_or(-1) >= 0, "an integer of 0 or more");
  if (name == attr::Offsets) {
    auto offsets = dyn_cast<DenseI64ArrayAttr>(value);
    return expect(offsets && offsets.size() == op->getNumResults() &&
                      llvm::all_of(offsets.asArrayRef(), [](int64_t at) { return at >= -1; }),
                  "an array<i64> with an offset or -1 for each result");
  }
  if (name == attr::Config)
    return expect(isa<ModuleOp>(op) && isa<DictionaryAttr>(value), "a dictionary on the module");
  if (name == attr::Rank || name == attr::Ranks) {
    int64_t rank = integerOf(op->getAttr(attr::Rank)).value_or(-1);
    int64_t ranks = integerOf(op->getAttr(attr::Ranks)).value_or(0);
    return expect(isa<ModuleOp>(op) && rank >= 0 && rank < ranks && ranks <= MaxRanks,
                  "on the module, with 0 <= nc.rank < nc.ranks <= " + Twine(MaxRanks));
  }
  if (name == attr::Version) {
    int64_t version = integerOf(value).value_or(0);
    if (version > ModuleVersion)
      return emitError(op->getLoc())
             << "the module has format version " << version << ", but this ncc reads only up to "
             << ModuleVersion << "; use a newer ncc";
    return expect(isa<ModuleOp>(op) && version >= 1, "a positive integer on the module");
  }
  if (isa<ModuleOp>(op))
    return emitError(op->getLoc()) << "unknown attribute " << name << "; a module may have "
                                   << attr::Version << " and " << attr::Config;
  return success();
}

/// Whether `value` is a number that an argument with these elements and this range can hold.
static bool canFill(Attribute value, Type element, DenseI64ArrayAttr range) {
  double number = 0;
  if (auto real = dyn_cast<FloatAttr>(value))
    number = real.getValueAsDouble();
  else if (auto flag = dyn_cast<BoolAttr>(value))
    number = flag.getValue();
  else if (std::optional<int64_t> integer = integerOf(value))
    number = static_cast<double>(*integer);
  else
    return false;
  if (element.isInteger(1))
    return number == 0 || number == 1;
  if (range && range.size() == 2 &&
      (number < static_cast<double>(range[0]) || number >= static_cast<double>(range[1])))
    return false;
  return !element.isInteger() ||
         (number == std::trunc(number) && number >= INT32_MIN && number <= INT32_MAX);
}

/// Checks one attribute, among `all`, of an argument or a result.
static LogicalResult verifyPortAttribute(Location loc, const Twine &port, Type type,
                                         DictionaryAttr all, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, const Twine &rule) -> LogicalResult {
    if (holds)
      return success();
    return emitError(loc) << name << " of " << port << " must be " << rule << ", but got " << value;
  };
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return emitError(loc) << port << " has " << name << ", so must be a tensor, but got " << type;
  auto text = dyn_cast<StringAttr>(value);
  if (name == attr::Name)
    return expect(text && !text.empty() && llvm::json::isUTF8(text) &&
                      !text.getValue().contains('\0'),
                  "a string of text that is not empty");
  if (name == attr::Role)
    return expect(text && llvm::is_contained({"parameter", "state", "hyperparameter", "input"},
                                             text.getValue()),
                  R"("parameter", "state", "hyperparameter" or "input")");
  if (name == attr::Default)
    return expect(
        canFill(value, tensor.getElementType(), all.getAs<DenseI64ArrayAttr>(attr::Range)),
        "a number that its elements can hold");
  if (name == attr::Frozen) {
    auto role = all.getAs<StringAttr>(attr::Role);
    return expect(isa<UnitAttr>(value) && role && role == "parameter",
                  "a flag without a value, on a parameter");
  }
  if (name == attr::Range) {
    auto range = dyn_cast<DenseI64ArrayAttr>(value);
    return expect(tensor.getElementType().isInteger(32) && range && range.size() == 2 &&
                      range[0] < range[1] && range[0] <= INT32_MAX && range[1] > INT32_MIN,
                  "array<i64: low, high> with an i32 from low to below high, on a tensor of i32");
  }
  if (name == attr::BatchAxis || name == attr::TimeAxis) {
    int64_t axis = integerOf(value).value_or(-1);
    if (failed(expect(axis >= 0 && axis < tensor.getRank(),
                      "an axis below " + Twine(tensor.getRank()))))
      return failure();
    return expect(name == attr::BatchAxis || integerOf(all.get(attr::BatchAxis)) != axis,
                  "another axis than the batch axis");
  }
  return emitError(loc) << "unknown attribute " << name << " on " << port
                        << "; expected nc.name, nc.role, nc.default, nc.range, nc.frozen, "
                           "nc.batch_axis or nc.time_axis";
}

static LogicalResult verifyNames(func::FuncOp entry) {
  llvm::StringMap<unsigned> arguments, results;
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    if (auto [other, isNew] = arguments.try_emplace(argumentName(entry, i), i); !isNew)
      return emitError(entry.getLoc()) << "arguments " << other->second << " and " << i
                                       << " are both named '" << other->first() << "'";
  for (unsigned i : llvm::seq(entry.getNumResults())) {
    auto [result, isNew] = results.try_emplace(resultName(entry, i), i);
    if (!isNew)
      return emitError(entry.getLoc()) << "results " << result->second << " and " << i
                                       << " are both named '" << result->first() << "'";
    auto argument = arguments.find(result->first());
    if (argument == arguments.end())
      continue;
    auto role = entry.getArgAttrOfType<StringAttr>(argument->second, attr::Role);
    Type before = entry.getArgumentTypes()[argument->second], after = entry.getResultTypes()[i];
    if (role && (role == "parameter" || role == "state") && before != after)
      return emitError(entry.getLoc())
             << "result '" << result->first() << "' replaces the " << role.getValue()
             << " of that name, so must have its type " << before << ", but got " << after;
  }
  return success();
}

/// Names are compared once for a whole list, when its first one is verified.
static bool isFirstName(ArrayAttr list, unsigned index, NamedAttribute attribute) {
  return attribute.getName() == attr::Name &&
         llvm::none_of(llvm::reverse(list.getValue().take_front(index)), [](Attribute earlier) {
           return cast<DictionaryAttr>(earlier).contains(attr::Name);
         });
}

static LogicalResult verifyShard(func::FuncOp entry, Type type, Attribute value) {
  auto module = entry->getParentOfType<ModuleOp>();
  RankOfJob job = module ? rankOfJob(module) : RankOfJob();
  std::optional<PortShard> shard = PortShard::parse(value);
  if (!shard || job.ranks < 2 || shard->layout.owner >= job.ranks || brokenLimit(shard->whole))
    return emitError(entry.getLoc())
           << attr::Shard << " must be {of = TYPE, rows = N} or {of = TYPE, owner = RANK} in a "
           << "module of several ranks, but got " << value;
  if (shard->portType(job) != type)
    return emitError(entry.getLoc()) << "rank " << job.rank << "'s part of " << shard->whole
                                     << " is " << shard->portType(job) << ", but got " << type;
  return success();
}

static LogicalResult verifyPort(Operation *op, bool isResult, unsigned index,
                                NamedAttribute attribute) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function)
    return emitError(op->getLoc()) << attribute.getName() << " belongs on a func.func";
  ArrayAttr list = isResult ? function.getResAttrsAttr() : function.getArgAttrsAttr();
  Type type = (isResult ? function.getResultTypes() : function.getArgumentTypes())[index];
  if (attribute.getName() == attr::Shard)
    return verifyShard(function, type, attribute.getValue());
  if (failed(verifyPortAttribute(op->getLoc(), (isResult ? "result " : "argument ") + Twine(index),
                                 type, cast<DictionaryAttr>(list[index]), attribute)))
    return failure();
  if (!function.isPublic() || !isFirstName(list, index, attribute))
    return success();
  // MLIR verifies the arguments' attributes before it looks at the list of the results'.
  ArrayAttr results = function.getResAttrsAttr();
  bool resultsAreSound = !results || (results.size() == function.getNumResults() &&
                                      llvm::all_of(results, llvm::IsaPred<DictionaryAttr>));
  return resultsAreSound ? verifyNames(function) : success();
}

LogicalResult NcDialect::verifyRegionArgAttribute(Operation *op, unsigned regionIndex,
                                                  unsigned argIndex, NamedAttribute attribute) {
  return verifyPort(op, false, argIndex, attribute);
}

LogicalResult NcDialect::verifyRegionResultAttribute(Operation *op, unsigned regionIndex,
                                                     unsigned resultIndex,
                                                     NamedAttribute attribute) {
  return verifyPort(op, true, resultIndex, attribute);
}

//===--- The whole module ---===//

static LogicalResult verifySignature(func::FuncOp function) {
  bool isKernel = function->hasAttr(attr::Kernel);
  for (auto [index, type] : llvm::enumerate(
           llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))) {
    unsigned arguments = function.getNumArguments();
    std::string name =
        index < arguments ? argumentName(function, index) : resultName(function, index - arguments);
    // Only the entries that decode pass these, and only to each other.
    bool isOwn = name.starts_with("cache.") || name.starts_with("packed.");
    auto tensor = dyn_cast<RankedTensorType>(type);
    Type element = tensor ? tensor.getElementType() : type;
    if (!tensor ||
        !(element.isF32() || element.isSignlessInteger(32) || element.isSignlessInteger(1) ||
          (isKernel && isNarrow(element)) || (isOwn && element.isBF16())))
      return emitError(function.getLoc())
             << "@" << function.getName()
             << " must take and give tensors of f32, i32 or i1, but has " << type;
    if (std::optional<std::string> rule = brokenLimit(tensor))
      return emitError(function.getLoc()) << "@" << function.getName() << " must take and give "
                                          << *rule << ", but has " << type;
  }
  return success();
}

static LogicalResult verifyFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc())
           << "@" << function.getName() << " must have a body of one block, but has "
           << function.getBody().getBlocks().size();
  if (failed(verifySignature(function)))
    return failure();
  WalkResult result = function.getBody().walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
    if (isa_and_present<NcDialect>(op->getDialect()) || isa<func::CallOp, func::ReturnOp>(op))
      return WalkResult::advance();
    return emitError(op->getLoc())
           << "a function may hold only nc ops, func.call and func.return, but got "
           << op->getName();
  });
  return failure(result.wasInterrupted());
}

namespace {

/// Measures functions as they would be with their calls inlined.
class CallGraph {
public:
  explicit CallGraph(ModuleOp module) : symbols(module) {}

  /// `callers` is the number of calls that lead here.
  LogicalResult measure(func::FuncOp function, int64_t callers) {
    if (!extents.try_emplace(function).second)
      return success();
    Extent extent;
    WalkResult result = function.walk([&](Operation *op) -> WalkResult {
      ++extent.ops;
      if (isa<func::CallOp, GradOp, LaunchOp>(op) && failed(addCall(op, callers, extent)))
        return WalkResult::interrupt();
      if (extent.ops > MaxInlinedOps)
        return emitError(function.getLoc()) << "@" << function.getName() << " has more than "
                                            << MaxInlinedOps << " ops once its calls are inlined";
      return WalkResult::advance();
    });
    extents[function] = extent;
    return failure(result.wasInterrupted());
  }

private:
  struct Extent {
    int64_t ops = 0;
    int64_t depth = 0;
  };

  /// A gradient has about this many ops for each op of its function, the function's included.
  static constexpr int64_t GradientGrowth = 4;

  LogicalResult addCall(Operation *call, int64_t callers, Extent &extent) {
    auto name =
        cast<FlatSymbolRefAttr>(*call->getInherentAttr(isa<LaunchOp>(call) ? "kernel" : "callee"));
    auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
    if (isa<func::CallOp>(call) && callee->hasAttr(attr::Kernel))
      return emitError(call->getLoc()) << name << " is a kernel, which only nc.launch may run";
    auto tooDeep = [&] {
      return emitError(call->getLoc()) << "calls may nest at most " << MaxCallDepth << " deep";
    };
    if (callers >= MaxCallDepth)
      return tooDeep();
    if (failed(measure(callee, callers + 1)))
      return failure();
    std::optional<Extent> inner = extents[callee];
    if (!inner)
      return emitError(call->getLoc())
             << "functions may not recurse, but this call of " << name << " leads back here";
    extent.ops += inner->ops * (isa<GradOp>(call) ? GradientGrowth : 1);
    extent.depth = std::max(extent.depth, inner->depth + 1);
    if (extent.depth > MaxCallDepth)
      return tooDeep();
    return success();
  }

  SymbolTable symbols;
  /// Empty while a function is being measured.
  DenseMap<Operation *, std::optional<Extent>> extents;
};

} // namespace

LogicalResult verifyModel(ModuleOp module) {
  for (Operation &op : module.getOps()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return emitError(op.getLoc()) << "a module may hold only functions, but got " << op.getName();
    if (failed(verifyFunction(function)))
      return failure();
  }
  CallGraph calls(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(calls.measure(function, 0)))
      return failure();
  return success();
}

} // namespace nc
