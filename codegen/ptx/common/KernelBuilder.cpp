#include "codegen/ptx/common/KernelBuilder.h"

#include "codegen/ptx/common/Maxima.h"
#include "codegen/ptx/common/Schedules.h"
#include "codegen/ptx/common/Team.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

#include <numeric>

using llvm::Value;

namespace nc::ptx {

constexpr unsigned GlobalSpace = 1;
constexpr unsigned SharedSpace = 3;

KernelBuilder::KernelBuilder(mlir::func::FuncOp kernel, const Target &target, const Usage &usage,
                             Choices &choices, llvm::LLVMContext &context, Kernel &info)
    : kernel(kernel), target(target), usage(usage), choices(choices), context(context), info(info),
      workspace(kernel.getNumArguments()) {
  for (mlir::Value result : kernel.front().getTerminator()->getOperands()) {
    mlir::Operation *maker = result.getDefiningOp();
    bool largest = isLargestMagnitude(maker);
    pending.push_back({largest ? maker->getOperand(0) : result, {workspace++}, largest});
  }
  if (workspace >= MostAddresses)
    refusal = llvm::formatv("it reads and writes more than {0} tensors", MostAddresses - 1);
}

bool KernelBuilder::require(bool holds, const llvm::Twine &rule) {
  if (!holds)
    module = nullptr;
  return choices.require(holds, rule);
}

void KernelBuilder::requireShared(int64_t bytes, const llvm::Twine &user) {
  require(bytes <= target.sharedBytes,
          user + " must fit the " + llvm::Twine(target.sharedBytes >> 10) +
              " KiB of shared memory that a block has on " + target.name + ", but take " +
              llvm::Twine(ceilDiv(bytes, 1024)) + " KiB");
}

std::string KernelBuilder::numbered(llvm::StringRef key) {
  int use = ++keyUses[key];
  return use == 1 ? key.str() : (key + "_" + llvm::Twine(use)).str();
}

int64_t KernelBuilder::decideThreads(int64_t work, int64_t usual) {
  return choices.number(numbered("threads"), Domain::multiples(WarpSize, MostThreads), [&] {
    choices.because(llvm::formatv("work for {0} threads makes {1} blocks of {2}", work,
                                  ceilDiv(work, usual), usual));
    return usual;
  });
}

void KernelBuilder::phase(int64_t blocks, int64_t threads, llvm::function_ref<void(Phase &)> body,
                          llvm::ArrayRef<TensorMap> maps) {
  if (!module)
    return;
  // `$` keeps the names of one kernel's phases apart from other kernels and PTX's own words.
  std::string symbol = llvm::formatv("{0}${1}", info.name, info.phases.size());
  llvm::Type *pointer = llvm::PointerType::get(context, GlobalSpace);
  llvm::SmallVector<llvm::Type *> parameters(workspace + 1, pointer);
  if (info.batch > 1)
    parameters = {llvm::PointerType::get(context, 0)};
  if (!maps.empty())
    parameters.push_back(llvm::Type::getInt64Ty(context));
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), parameters, false),
      llvm::Function::ExternalLinkage, symbol, module);
  if (info.batch > 1) {
    llvm::Type *table = llvm::ArrayType::get(pointer, uint64_t{info.batch} * (workspace + 1));
    function->addParamAttr(0, llvm::Attribute::getWithByValType(context, table));
    function->addParamAttr(0, llvm::Attribute::getWithAlignment(context, llvm::Align(8)));
  }
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr(llvm::Attribute::Convergent);
  function->addFnAttr("nvvm.reqntid", std::to_string(threads));

  Phase phase(*this, function, blocks, threads);
  phase.tensorMaps = maps.size();
  body(phase);
  storeMaxima(phase);
  if (blocks > INT32_MAX)
    refusal = "it needs more blocks than a grid can have";
  if (phase.sharedBytes > target.sharedBytes)
    refusal = llvm::formatv("it needs {0} bytes of shared memory", phase.sharedBytes);
  info.phases.push_back({symbol, blocks, static_cast<uint32_t>(threads),
                         static_cast<uint32_t>(phase.sharedBytes), maps.vec()});
  foldMaxima(phase);
}

Memory KernelBuilder::allocate(int64_t bytes) {
  Memory memory{workspace, static_cast<int64_t>(info.workspaceBytes)};
  info.workspaceBytes += roundUp(bytes, GpuAlignment);
  info.bytesMoved += 2 * bytes;
  return memory;
}

int64_t KernelBuilder::alignmentOf(Memory memory) const {
  if (memory.pointer == workspace)
    return std::gcd(GpuAlignment, memory.offset);
  // A kernel that is never launched has no usage.
  return usage.alignments.empty() ? 1 : std::gcd(usage.alignments[memory.pointer], memory.offset);
}

void KernelBuilder::remember(mlir::Value value, Memory memory) {
  known[value] = [=](Phase &phase, const Index &index) {
    return phase.code.load(Maths(phase.code).elementType(value), phase.pointer(memory), index);
  };
}

Memory KernelBuilder::placeFor(mlir::Value value) {
  auto *result = llvm::find_if(
      pending, [&](const Store &store) { return stripReshapes(store.value) == value; });
  Memory memory = result == pending.end() ? allocate(bytesOf(value)) : result->to;
  if (result != pending.end())
    pending.erase(result);
  remember(value, memory);
  return memory;
}

void KernelBuilder::finish() {
  buildTransposes(*this);
  if (!pending.empty())
    buildMap(*this, std::exchange(pending, {}));
}

Phase::Phase(KernelBuilder &builder, llvm::Function *function, int64_t blocks, int64_t threads)
    : builder(builder), code(function, builder.target), blocks(blocks), threads(threads),
      known(builder.known), lastingThreads(threads) {
  auto read = [&](llvm::Intrinsic::ID id) { return Int(code, code.CreateIntrinsic(id, {})); };
  block = code.indexOf(read(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x), blocks);
  thread = read(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x);
  warp = thread / WarpSize;
  lane = thread % WarpSize;

  unsigned count = builder.kernel.getNumArguments() + builder.kernel.getNumResults() + 1;
  llvm::Type *type = code.getPtrTy(GlobalSpace);
  for (unsigned index = 0; index < count; ++index) {
    if (builder.info.batch == 1) {
      pointers.push_back(code.argument(index));
      continue;
    }
    Int slot = read(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_y) * count + index;
    pointers.push_back(code.CreateLoad(type, code.moved(code.argument(0), slot, 8)));
  }
}

Value *Phase::pointer(Memory memory) {
  Code::At at(code, code.top());
  Value *start = pointers[memory.pointer];
  if (memory.offset != 0)
    start = code.CreatePtrAdd(start, code.number(memory.offset));
  code.noteAlignment(start, builder.alignmentOf(memory));
  return start;
}

Value *Phase::tensorMap(size_t number) {
  Code::At at(code, code.top());
  Value *first = code.argument(code.GetInsertBlock()->getParent()->arg_size() - 1);
  Int slot = code.integer(static_cast<int64_t>(number));
  if (builder.info.batch > 1)
    slot = Int(code, code.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_y, {})) *
               static_cast<int64_t>(tensorMaps) +
           slot;
  return code.CreateAdd(first, code.CreateZExt(slot * TensorMapBytes, code.getInt64Ty()));
}

Emitter Phase::elements(Team *team) {
  Emitter::Bindings arguments;
  for (mlir::BlockArgument argument : builder.kernel.getArguments())
    arguments[argument] = {pointer({argument.getArgNumber()})};
  auto supply = [this, team](Emitter &emitter, mlir::Value value, const Index &index) -> Value * {
    if (auto found = known.find(value); found != known.end())
      return found->second(*this, index);
    auto reduction = value.getDefiningOp<ReduceOp>();
    return team && reduction ? team->reduce(emitter, reduction, index) : nullptr;
  };
  return {code, std::move(arguments), supply};
}

Int Phase::shared(int64_t bytes) {
  llvm::Constant *all = code.module().getOrInsertGlobal("shared_memory", code.getInt8Ty(), [&] {
    auto *global =
        new llvm::GlobalVariable(code.module(), llvm::ArrayType::get(code.getInt8Ty(), 0), false,
                                 llvm::GlobalValue::ExternalLinkage, nullptr, "shared_memory",
                                 nullptr, llvm::GlobalValue::NotThreadLocal, SharedSpace);
    global->setAlignment(llvm::Align(128));
    return global;
  });
  Code::At at(code, code.top());
  Int start(code, code.Insert(new llvm::PtrToIntInst(all, code.getInt32Ty())));
  return start + std::exchange(sharedBytes, sharedBytes + roundUp(bytes, 128));
}

void Phase::storeAll(Emitter &elements, llvm::ArrayRef<Store> stores,
                     llvm::ArrayRef<Index> indices) {
  Code::Values values;
  for (const Index &index : indices)
    for (const Store &store : stores)
      values.push_back(elements.get(store.value, index));
  auto *next = values.begin();
  for (const Index &index : indices)
    for (const Store &store : stores)
      if (store.onlyLargest)
        addToMaximum(*this, *next++, store.to);
      else
        code.store(*next++, pointer(store.to), index);
}

void Phase::forGroups(int64_t count, int64_t width, Code::Body body) {
  int64_t perBlock = threads / width;
  Index group = block * perBlock + code.indexOf(thread / width, perBlock);
  if (group.max() < count) {
    body(group);
    return;
  }
  // The new atom keeps loads inside the branch.
  Value *number = code.valueOf(group);
  code.when(code.CreateICmpSLT(number, code.number(count)),
            [&] { body(code.atom(number, count - 1)); });
}

} // namespace nc::ptx
