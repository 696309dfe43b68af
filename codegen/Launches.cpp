#include "codegen/Launches.h"

#include "codegen/KernelKeys.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Collectives.h"
#include "dialect/ir/Schedule.h"

using namespace mlir;

namespace nc {
namespace {

ElementType elementTypeOf(Type type) {
  Type element = cast<RankedTensorType>(type).getElementType();
  if (element.isF32())
    return ElementType::F32;
  if (element.isBF16())
    return ElementType::BF16;
  // The runtime never looks into FP8, and has one type for what takes a byte.
  return element.getIntOrFloatBitWidth() <= 8 ? ElementType::Bool : ElementType::I32;
}

std::vector<uint64_t> boundsOf(RankedTensorType whole, Layout layout, int64_t ranks) {
  int64_t bytes = whole.getNumElements() * ceilDiv(whole.getElementTypeBitWidth(), 8);
  std::vector<uint64_t> bounds;
  for (int64_t rank = 0; rank <= ranks; ++rank)
    bounds.push_back(bytes / layout.rows * layout.firstRow(rank, ranks));
  return bounds;
}

TensorInfo describeTensor(Type type, DictionaryAttr attributes, const Twine &defaultName,
                          int64_t ranks) {
  auto find = [&](StringRef name) { return attributes ? attributes.get(name) : Attribute(); };
  TensorInfo info{.name = defaultName.str(),
                  .type = elementTypeOf(type),
                  .shape = cast<RankedTensorType>(type).getShape()};
  if (auto name = dyn_cast_or_null<StringAttr>(find(attr::Name)))
    info.name = name.str();
  if (auto role = dyn_cast_or_null<StringAttr>(find(attr::Role)))
    info.role = llvm::StringSwitch<Role>(role)
                    .Case("parameter", Role::Parameter)
                    .Case("state", Role::State)
                    .Case("hyperparameter", Role::Hyperparameter)
                    .Default(Role::Input);
  if (auto real = dyn_cast_or_null<FloatAttr>(find(attr::Default)))
    info.defaultValue = real.getValueAsDouble();
  else if (auto truth = dyn_cast_or_null<BoolAttr>(find(attr::Default)))
    info.defaultValue = truth.getValue();
  else if (auto whole = dyn_cast_or_null<IntegerAttr>(find(attr::Default)))
    info.defaultValue = whole.getValue().getSExtValue();
  else if (info.role == Role::State)
    info.defaultValue = 0;
  if (auto range = dyn_cast_or_null<DenseI64ArrayAttr>(find(attr::Range)))
    info.range = {range[0], range[1]};
  if (std::optional<PortShard> shard = PortShard::parse(find(attr::Shard)))
    info.shard = {shard->whole.getShape(), boundsOf(shard->whole, shard->layout, ranks)};
  return info;
}

class Describer {
public:
  explicit Describer(Artifact &artifact) : artifact(artifact) {}

  void addKernel(func::FuncOp function) {
    Kernel kernel{.name = function.getName().str(), .arguments = function.getNumArguments()};
    kernel.key = keys.of(function);
    if (ScheduleAttr schedule = scheduleOf(function))
      kernel.schedule = llvm::formatv("{0}", Attribute(schedule));
    for (Operation &op : function.front())
      kernel.flops += flopsOf(&op);
    for (Value argument : function.getArguments())
      kernel.bytesMoved += bytesRead(argument);
    llvm::SmallVector<Operation *> suspects;
    for (Value result : function.front().getTerminator()->getOperands()) {
      kernel.bytesMoved += bytesOf(result);
      suspects.push_back(suspectOf(result));
    }
    kernels[function.getNameAttr()] = {static_cast<uint32_t>(artifact.kernels.size()), suspects};
    artifact.kernels.push_back(std::move(kernel));
  }

  void addEntry(func::FuncOp function) {
    Entry entry = signatureOf(function);
    Places places;
    for (BlockArgument argument : function.getArguments())
      places.known[argument] = port(argument.getArgNumber(), argument);
    entry.body = describe(function.front(), places, function.getNumArguments());
    artifact.entries.push_back(std::move(entry));
  }

private:
  /// Where the values of one block lie.
  struct Places {
    llvm::DenseMap<Value, BufferRef> known;
    /// For a loop's body: a value from outside gets a port on first use.
    Places *outer = nullptr;
    Loop *loop = nullptr;
  };

  static int64_t bytesRead(Value argument) {
    int64_t looked = 0;
    for (OpOperand &use : argument.getUses()) {
      if (!isa<GatherOp, TakeOp, SliceOp>(use.getOwner()) || use.getOperandNumber() != 0)
        return bytesOf(argument);
      looked += bytesOf(use.getOwner()->getResult(0));
    }
    return std::min(looked, bytesOf(argument));
  }

  static BufferRef sized(BufferRef buffer, Value value) {
    buffer.bytes = bytesOf(value);
    buffer.type = elementTypeOf(value.getType());
    return buffer;
  }

  static BufferRef port(size_t index, Value value) {
    return sized({.space = BufferRef::Space::Port, .port = static_cast<uint32_t>(index)}, value);
  }

  BufferRef locate(Value value, Places &places) {
    auto [storage, offset] = storageOf(value);
    if (!places.known.contains(storage)) {
      if (isa_and_nonnull<ConstantOp, TableOp>(storage.getDefiningOp())) {
        places.known[storage] = addConstant(storage);
      } else {
        places.known[storage] = port(places.loop->ports.size(), storage);
        places.loop->ports.push_back({.buffer = locate(storage, *places.outer)});
      }
    }
    BufferRef buffer = sized(places.known[storage], value);
    buffer.offset += offset;
    return buffer;
  }

  BufferRef addConstant(Value value) {
    std::string &pool = artifact.constants;
    pool.resize(roundUp(static_cast<int64_t>(pool.size()), FrameAlignment));
    BufferRef buffer = sized({.space = BufferRef::Space::Constant, .offset = pool.size()}, value);
    auto append = [&](auto number) {
      pool.append(reinterpret_cast<const char *>(&number), sizeof(number));
    };
    if (auto table = value.getDefiningOp<TableOp>()) {
      std::vector<std::vector<double>> exact = interpret(table.getBody().front(), {});
      for (double number : exact.front())
        append(static_cast<float>(number));
      return buffer;
    }
    auto dense = cast<DenseElementsAttr>(value.getDefiningOp<ConstantOp>().getValue());
    if (buffer.type == ElementType::F32)
      llvm::for_each(dense.getValues<float>(), append);
    else if (buffer.type == ElementType::I32)
      llvm::for_each(dense.getValues<int32_t>(), append);
    else
      llvm::for_each(dense.getValues<bool>(), append);
    return buffer;
  }

  StepList describe(Block &block, Places &places, size_t firstResultPort) {
    StepList list;
    list.frameBytes = block.getParentOp()->getAttrOfType<IntegerAttr>(attr::FrameBytes).getInt();
    for (auto [index, result] : llvm::enumerate(block.getTerminator()->getOperands())) {
      Value storage = storageOf(result).first;
      places.known.try_emplace(storage, port(firstResultPort + index, storage));
    }
    for (Operation &op : block) {
      Operation *giver = isa<StartOp>(op) ? waitOf(cast<StartOp>(op)) : &op;
      auto offsets = giver->getAttrOfType<DenseI64ArrayAttr>(attr::Offsets);
      if (!offsets)
        continue;
      for (auto [result, offset] : llvm::zip(giver->getResults(), offsets.asArrayRef()))
        if (offset >= 0)
          places.known[result] = sized({.offset = static_cast<uint64_t>(offset)}, result);
      if (auto launch = dyn_cast<LaunchOp>(op))
        list.steps.emplace_back(describe(launch, places));
      else if (auto start = dyn_cast<StartOp>(op))
        list.steps.emplace_back(describe(start, places));
      else if (auto wait = dyn_cast<WaitOp>(op))
        list.steps.emplace_back(
            Collective{.number = static_cast<uint32_t>(startOf(wait).getNumber())});
      else
        list.steps.emplace_back(describe(cast<LoopOp>(op), places));
    }
    return list;
  }

  Launch describe(LaunchOp op, Places &places) {
    auto &[index, suspects] = kernels[op.getKernelAttr().getAttr()];
    Launch launch{.kernel = index};
    for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
      launch.buffers.push_back(locate(value, places));
    // Equal kernels share one function, so the launch holds the locations of its own results.
    auto fused = dyn_cast<FusedLoc>(op.getLoc());
    bool separate = fused && fused.getLocations().size() == suspects.size();
    for (auto [result, suspect] : llvm::enumerate(suspects))
      launch.provenance.push_back(
          {.op = suspect ? suspect->getName().getStringRef().str() : "copy",
           .locations = linesOf(separate ? fused.getLocations()[result] : op.getLoc()),
           .backward = op->hasAttr(attr::Backward)});
    return launch;
  }

  Collective describe(StartOp op, Places &places) {
    Collective collective{Collective::Kind::AllReduce, static_cast<uint32_t>(op.getNumber())};
    if (op.getKind() != Exchange::AllReduce)
      collective.kind = op.getKind() == Exchange::AllGather ? Collective::Kind::AllGather
                                                            : Collective::Kind::ReduceScatter;
    for (const Exchanged &tensor : tensorsOf(op)) {
      auto find = [&](Value value) {
        return value ? locate(value, places) : BufferRef{.type = elementTypeOf(tensor.whole)};
      };
      Transfer &transfer =
          collective.transfers.emplace_back(find(tensor.input), find(tensor.output));
      if (op.getOwners())
        transfer.bounds = boundsOf(tensor.whole, tensor.layout, artifact.ranks);
    }
    return collective;
  }

  const std::vector<std::string> &linesOf(Location location) {
    auto [entry, fresh] = lines.try_emplace(location);
    std::vector<std::string> &found = entry->second;
    if (fresh)
      location->walk([&](Location part) {
        if (auto at = dyn_cast<FileLineColLoc>(part))
          found.push_back(llvm::formatv("{0}:{1}:{2}", at.getFilename().strref(), at.getLine(),
                                        at.getColumn()));
        return WalkResult::advance();
      });
    return found;
  }

  Loop describe(LoopOp op, Places &outer) {
    Block &body = op.getBody().front();
    Loop loop{.trips = op.getTrips(), .teams = op.getTeams()};
    loop.areaOffset = op->getAttrOfType<IntegerAttr>(attr::TeamOffset).getInt();
    loop.areaBytes = teamAreaBytes(op);
    loop.skippable = op->hasAttr(attr::Skippable);
    Places places;
    places.outer = &outer;
    places.loop = &loop;
    for (auto [input, slice] : llvm::zip(op.getInputs(), body.getArguments())) {
      places.known[slice] = port(loop.ports.size(), slice);
      loop.ports.push_back({locate(input, outer), static_cast<uint64_t>(bytesOf(slice))});
    }
    uint64_t totalOffset = op->getAttrOfType<IntegerAttr>(attr::FrameBytes).getInt();
    for (auto [index, result] : llvm::enumerate(op.getResults())) {
      LoopPort bound{.buffer = locate(result, outer)};
      if (std::cmp_less(index, op.getSums())) {
        places.known[body.getArgument(loop.ports.size())] = port(loop.ports.size(), result);
        bound.totalOffset = totalOffset;
        totalOffset += loop.teams > 1 ? roundUp(bytesOf(result), FrameAlignment) : 0;
      } else {
        bound.stride = bytesOf(result) / loop.trips;
      }
      loop.ports.push_back(bound);
    }
    StepList steps = describe(body, places, op.getInputs().size());
    loop.body = std::move(steps);
    return loop;
  }

  Artifact &artifact;
  KernelKeys keys;
  /// Each kernel's number, and the op to blame for each of its results.
  llvm::DenseMap<StringAttr, std::pair<uint32_t, llvm::SmallVector<Operation *>>> kernels;
  llvm::DenseMap<Location, std::vector<std::string>> lines;
};

} // namespace

Entry signatureOf(func::FuncOp function) {
  Entry entry{.name = function.getName().str()};
  int64_t ranks = rankOfJob(function->getParentOfType<ModuleOp>()).ranks;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    entry.arguments.push_back(
        describeTensor(type, function.getArgAttrDict(index), "arg" + Twine(index), ranks));
  for (auto [index, type, replaced] :
       llvm::enumerate(function.getResultTypes(), replacedBy(function))) {
    TensorInfo info =
        describeTensor(type, function.getResultAttrDict(index), "result" + Twine(index), ranks);
    info.replaces = replaced;
    if (replaced)
      info.role = entry.arguments[*replaced].role;
    entry.results.push_back(std::move(info));
  }
  return entry;
}

FailureOr<llvm::SmallVector<func::FuncOp>> describeLaunches(ModuleOp module, Artifact &artifact) {
  artifact.rank = rankOfJob(module).rank;
  artifact.ranks = rankOfJob(module).ranks;
  Describer describer(artifact);
  llvm::SmallVector<func::FuncOp> kernels;
  for (auto function : module.getOps<func::FuncOp>())
    if (isKernel(function))
      describer.addKernel(kernels.emplace_back(function));
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    if (!function->hasAttr(attr::FrameBytes))
      return function.emitError("code generation needs an entry that nc-plan has run on");
    describer.addEntry(function);
  }
  return kernels;
}

} // namespace nc
