// Carries what an op says about where it came from over to the ops that replace it.
#pragma once

#include "dialect/Attributes.h"
#include "dialect/Ops.h"

namespace nc {

/// On a launch that does not depend on the one before it, and should be able to run with it.
constexpr llvm::StringLiteral Alongside = "nc.alongside";

/// A builder that inserts before `source`, and marks each new op with the source's direction and,
/// if one is given, an origin.
class MarkingBuilder : private mlir::OpBuilder::Listener, public mlir::OpBuilder {
public:
  explicit MarkingBuilder(mlir::Operation *source, llvm::StringRef origin = "")
      : OpBuilder(source, this), backward(source->getDiscardableAttr(attr::Backward)),
        origin(origin.empty() ? source->getDiscardableAttr(attr::Origin) : getStringAttr(origin)) {}

private:
  void notifyOperationInserted(mlir::Operation *op, InsertPoint previous) override {
    if (op->hasTrait<mlir::OpTrait::IsTerminator>() || llvm::isa<ConstantOp, LoopOp>(op))
      return;
    if (backward)
      op->setDiscardableAttr(attr::Backward, backward);
    if (origin)
      op->setDiscardableAttr(attr::Origin, origin);
  }

  mlir::Attribute backward;
  mlir::Attribute origin;
};

inline bool isBackward(mlir::Operation *op) {
  return op->getDiscardableAttr(attr::Backward) != nullptr;
}

inline bool isParameter(mlir::BlockArgument argument) {
  auto entry = llvm::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  auto role = entry.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), attr::Role);
  return role && role == "parameter";
}

/// Puts a block's ops in the order of their positions; equal ones stay as they are.
inline void reorder(mlir::Block &block,
                    const llvm::DenseMap<mlir::Operation *, int64_t> &position) {
  std::vector<std::tuple<int64_t, size_t, mlir::Operation *>> order;
  for (mlir::Operation &op : block)
    order.emplace_back(position.lookup(&op), order.size(), &op);
  llvm::sort(order);
  for (auto [place, tie, op] : order)
    op->moveBefore(&block, block.end());
}

/// Runs `visit` on the body of each entry and of each loop in it, inner bodies first.
inline void forEachBody(mlir::Block &block, llvm::function_ref<void(mlir::Block &)> visit) {
  for (auto loop : llvm::make_early_inc_range(block.getOps<LoopOp>()))
    forEachBody(loop.getBody().front(), visit);
  visit(block);
}

inline void forEachBody(mlir::ModuleOp module, llvm::function_ref<void(mlir::Block &)> visit) {
  for (auto function : llvm::to_vector(module.getOps<mlir::func::FuncOp>()))
    if (function.isPublic())
      forEachBody(function.front(), visit);
}

} // namespace nc
