#include "codegen/ptx/common/Matmul.h"

#include "dialect/ir/Narrow.h"
#include "llvm/ADT/SetVector.h"

using llvm::Value;

namespace nc::ptx {

/// Whether element i of each result needs only element i of the product.
static bool followsElementwise(MatmulOp op, llvm::ArrayRef<Store> results) {
  llvm::SmallSetVector<mlir::Value, 16> reached;
  reached.insert(op);
  for (unsigned next = 0; next < reached.size(); ++next)
    for (mlir::Operation *user : reached[next].getUsers()) {
      if (user->hasTrait<Pointwise>() || llvm::isa<ReshapeOp>(user))
        reached.insert(user->getResult(0));
      else if (!llvm::isa<mlir::func::ReturnOp>(user) && !isLargestMagnitude(user))
        return false;
    }
  return llvm::all_of(op->getBlock()->getOps<ReduceOp>(),
                      [](ReduceOp reduce) {
                        return isLargestMagnitude(reduce) &&
                               llvm::all_of(reduce->getUsers(),
                                            llvm::IsaPred<mlir::func::ReturnOp>);
                      }) &&
         llvm::all_of(results,
                      [&](const Store &store) { return sizeOf(store.value) == sizeOf(op); });
}

Epilogue::Epilogue(KernelBuilder &builder, MatmulOp op, int64_t splitK)
    : lanes(shapeOf(op).back() % 4 == 0 ? 4 : 1), op(op) {
  if (splitK == 1 && followsElementwise(op, builder.pending)) {
    stores = std::exchange(builder.pending, {});
    // The sums hold half of the registers, and each vector that is loaded or stored takes four.
    auto isLarge = [&](mlir::Value argument) { return sizeOf(argument) == sizeOf(op); };
    int64_t vectors = std::ssize(stores) + llvm::count_if(builder.kernel.getArguments(), isLarge);
    while (atOnce > 1 && atOnce * vectors > 16)
      atOnce /= 2;
    return;
  }
  int64_t size = sizeOf(op);
  partial = builder.allocate(4 * splitK * size);
  builder.known[op] = [memory = *partial, splitK, size](Phase &phase, const Index &index) {
    GpuCode &code = phase.code;
    Value *base = phase.pointer(memory);
    Value *sum = code.load(code.getFloatTy(), base, index);
    for (int64_t split = 1; split < splitK; ++split)
      sum = code.CreateFAdd(sum, code.load(code.getFloatTy(), base, index + split * size));
    return sum;
  };
}

void Epilogue::consume(Phase &phase, const Index &split, llvm::ArrayRef<Index> indices,
                       llvm::ArrayRef<Value *> sums) const {
  mlir::Value product = op->getResult(0);
  if (partial) {
    for (auto [index, sum] : llvm::zip(indices, sums))
      phase.code.store(sum, phase.pointer(*partial), split * sizeOf(product) + index);
    return;
  }
  std::map<Index, Value *> byIndex;
  for (auto [index, sum] : llvm::zip(indices, sums))
    byIndex[index] = sum;
  phase.known[product] = [&](Phase &, const Index &index) { return byIndex.at(index); };
  Emitter elements = phase.elements();
  phase.storeAll(elements, stores, indices);
  phase.known.erase(product);
}

} // namespace nc::ptx
