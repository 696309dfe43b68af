#include "codegen/KernelKeys.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace nc {

template <typename Printable> uint64_t KernelKeys::hashOf(Printable printable) {
  auto [entry, fresh] = hashes.try_emplace(printable.getAsOpaquePointer());
  if (fresh)
    entry->second = llvm::xxh3_64bits(llvm::formatv("{0}", printable).str());
  return entry->second;
}

std::string KernelKeys::of(func::FuncOp kernel) {
  SmallVector<uint64_t, 256> words;
  llvm::DenseMap<Value, uint64_t> numbers;
  auto define = [&](ValueRange values) {
    words.push_back(values.size());
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      words.push_back(hashOf(value.getType()));
    }
  };
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == &op->getBlock()->front())
      define(op->getBlock()->getArguments());
    words.append({hashOf(op->getName()), op->getNumOperands()});
    for (Value operand : op->getOperands())
      words.push_back(numbers.lookup(operand));
    for (StringAttr name : op->getName().getAttributeNames())
      if (Attribute value = op->getInherentAttr(name).value_or(nullptr))
        words.append({hashOf(name), hashOf(value)});
    define(op->getResults());
  });
  ArrayRef bytes(reinterpret_cast<const uint8_t *>(words.data()), words.size_in_bytes());
  return llvm::formatv("{0:x-16}", llvm::xxh3_64bits(bytes));
}

} // namespace nc
