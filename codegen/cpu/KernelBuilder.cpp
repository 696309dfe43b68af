#include "codegen/cpu/KernelBuilder.h"

#include "codegen/cpu/Packing.h"
#include "dialect/analysis/Kernels.h"
#include "runtime/format/KernelAbi.h"

namespace nc::cpu {

static llvm::Function *createPhaseFunction(llvm::Module &module, const Target &target,
                                           const llvm::Twine &symbol) {
  llvm::Type *pointer = llvm::PointerType::get(module.getContext(), 0);
  llvm::Type *integer = llvm::Type::getInt64Ty(module.getContext());
  return createFunction(module, target, symbol, {pointer, integer, pointer, pointer});
}

llvm::Value *CpuCode::native(mlir::Operation *op, llvm::ArrayRef<llvm::Value *> inputs, double) {
  auto convert = llvm::dyn_cast<ConvertOp>(op);
  bool narrows = convert && typeOf(convert).getElementType().isBF16() &&
                 typeOf(convert.getInput()).getElementType().isF32();
  return narrows ? narrowToBf16(*this, target, inputs[0]) : nullptr;
}

Phase::Phase(llvm::Module &module, const llvm::Twine &symbol, mlir::func::FuncOp kernel,
             const Target &target, int64_t tasks)
    : code(createPhaseFunction(module, target, symbol), target),
      task(code.atom(code.argument(1), tasks - 1)),
      results(kernel.front().getTerminator()->getOperands()) {
  auto buffer = [&](unsigned index) {
    llvm::Type *pointer = code.getPtrTy();
    return code.CreateLoad(pointer, code.CreateConstGEP1_64(pointer, code.argument(0), index));
  };
  for (mlir::BlockArgument argument : kernel.getArguments())
    arguments[argument] = {buffer(argument.getArgNumber())};
  for (unsigned index = 0; index < results.size(); ++index)
    outputs.push_back(buffer(kernel.getNumArguments() + index));
}

Emitter Phase::elements(const Emitter::Bindings &more) {
  Emitter::Bindings all = more;
  all.insert(arguments.begin(), arguments.end());
  return {code, std::move(all)};
}

llvm::Value *Phase::scratch(int64_t count) {
  Code::At at(code, code.top());
  llvm::Value *start = code.advance(code.argument(2), scratchBytes / 4);
  scratchBytes += roundUp(count * 4, NC_BUFFER_ALIGNMENT);
  return start;
}

Code::Values Phase::buffersOf(mlir::ValueRange values) {
  Code::Values buffers;
  llvm::SmallSetVector<mlir::Value, 16> reached(values.begin(), values.end());
  for (unsigned next = 0; next < reached.size(); ++next) {
    mlir::Operation *source = reached[next].getDefiningOp();
    if (!source && bytesOf(reached[next]) == bytesOf(values.front()))
      buffers.push_back(arguments[reached[next]].base);
    else if (source &&
             (source->hasTrait<Pointwise>() || llvm::isa<ReshapeOp, ConcatOp, SliceOp>(source)))
      reached.insert(source->operand_begin(), source->operand_end());
  }
  return buffers;
}

void Phase::storeResults(Emitter &elements, llvm::ArrayRef<unsigned> which, const Index &index) {
  Code::Values values;
  for (unsigned result : which)
    values.push_back(elements.get(results[result], index));
  for (auto [result, value] : llvm::zip(which, values))
    code.store(value, outputs[result], index);
}

llvm::Function *createFunction(llvm::Module &module, const Target &target, const llvm::Twine &name,
                               llvm::ArrayRef<llvm::Type *> parameters) {
  auto *type =
      llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), parameters, false);
  auto *function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("tune-cpu", target.name);
  function->addFnAttr("prefer-vector-width", std::to_string(target.lanes * 32));
  return function;
}

void KernelBuilder::phase(int64_t tasks, llvm::function_ref<void(Phase &)> body) {
  // The dot keeps a kernel's name apart from the C library's.
  std::string symbol = llvm::formatv("{0}.{1}", info.name, info.phases.size());
  Phase phase(module, symbol, kernel, target, tasks);
  body(phase);
  info.phases.push_back({symbol, tasks});
  info.scratchBytes = std::max<uint64_t>(info.scratchBytes, phase.scratchBytes);
}

} // namespace nc::cpu
