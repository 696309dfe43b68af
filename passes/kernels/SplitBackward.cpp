// nc-split-backward: makes two entries of one, for a caller that runs the backward pass later.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Verify.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/graph/Simplify.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SPLITBACKWARD
#include "passes/Passes.h.inc"

namespace {

/// The longest chain of ops that is built again in place of being saved.
constexpr int MaxRebuilt = 32;

/// Visits the operands of `op`, and what its regions read from outside.
void forEachInput(Operation *op, function_ref<void(Value)> visit) {
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (operand.getParentBlock() == op->getBlock())
        visit(operand);
  });
}

/// Callers go by names, which must not shift when ports are taken away.
void nameAllPorts(func::FuncOp entry) {
  Builder builder(entry.getContext());
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    if (!entry.getArgAttr(i, attr::Name))
      entry.setArgAttr(i, attr::Name, builder.getStringAttr(argumentName(entry, i)));
  for (unsigned i : llvm::seq(entry.getNumResults()))
    if (!entry.getResultAttr(i, attr::Name))
      entry.setResultAttr(i, attr::Name, builder.getStringAttr(resultName(entry, i)));
}

class Splitter {
public:
  Splitter(func::FuncOp entry, func::FuncOp backward, unsigned early)
      : entry(entry), backward(backward), early(early), block(entry.front()),
        builder(OpBuilder::atBlockEnd(backward.addEntryBlock())) {}

  void run() {
    nameAllPorts(entry);
    entry.getAllResultAttrs(resultAttrs);
    findForwardOps();
    buildBackward();
    trimForward();
  }

private:
  void findForwardOps() {
    for (OpOperand &result : block.getTerminator()->getOpOperands().take_front(early)) {
      forward.insert(result.get().getDefiningOp());
      returnedAs.try_emplace(stripReshapes(result.get()), &result);
    }
    for (Operation &op : llvm::reverse(block))
      if (forward.contains(&op))
        forEachInput(&op, [&](Value input) { forward.insert(input.getDefiningOp()); });
    for (Operation &op : block)
      noteExpansion(&op);
  }

  /// Finds the values that are larger than all that they are made from, such as masks.
  void noteExpansion(Operation *op) {
    bool expands = isa<ConstantOp, IotaOp, TableOp, RandomOp, BroadcastOp>(op);
    if (!expands && !isView(op) && !isPointwise(op))
      return;
    int length = 0;
    for (Value operand : op->getOperands()) {
      auto found = expansions.find(operand.getDefiningOp());
      if (found != expansions.end())
        length = std::max(length, found->second + 1);
      else if (!expands)
        return;
    }
    if (length <= MaxRebuilt)
      expansions[op] = length;
  }

  Value addArgument(Value like, DictionaryAttr attrs) {
    argumentAttrs.push_back(attrs);
    return backward.front().addArgument(like.getType(), like.getLoc());
  }

  DictionaryAttr named(Attribute name) {
    return builder.getDictionaryAttr(builder.getNamedAttr(attr::Name, name));
  }

  void copy(Operation *op, int depth = 0) {
    forEachInput(op, [&](Value input) { fetch(input, depth + 1); });
    Operation *clone = builder.clone(*op, copies);
    if (!isa<ConstantOp, TableOp, LoopOp, func::ReturnOp>(clone))
      clone->setDiscardableAttr(attr::Backward, builder.getUnitAttr());
  }

  /// Gives the backward entry a value of the forward one.
  void fetch(Value value, int depth) {
    if (copies.contains(value))
      return;
    if (auto argument = dyn_cast<BlockArgument>(value))
      return copies.map(value, addArgument(value, entry.getArgAttrDict(argument.getArgNumber())));
    Operation *op = value.getDefiningOp();
    if (expansions.contains(op) || (isView(op) && depth <= MaxRebuilt))
      return copy(op, depth);
    if (OpOperand *result = returnedAs.lookup(value)) {
      Attribute name = resultAttrs[result->getOperandNumber()].get(attr::Name);
      Value given = addArgument(result->get(), named(name));
      return copies.map(value, Build(builder, op->getLoc()).reshape(given, shapeOf(value)));
    }
    savedAttrs.push_back(named(builder.getStringAttr("saved." + Twine(saved.size()))));
    saved.push_back(value);
    copies.map(value, addArgument(value, savedAttrs.back()));
  }

  void buildBackward() {
    for (Operation &op : block.without_terminator())
      if (!forward.contains(&op))
        copy(&op);
    SmallVector<Value> results;
    for (Value result : block.getTerminator()->getOperands().drop_front(early)) {
      fetch(result, 0);
      results.push_back(copies.lookup(result));
    }
    func::ReturnOp::create(builder, block.getTerminator()->getLoc(), results);
    backward.setType(
        builder.getFunctionType(backward.front().getArgumentTypes(), ValueRange(results)));
    backward.setAllArgAttrs(argumentAttrs);
    backward.setAllResultAttrs(ArrayRef(resultAttrs).drop_front(early));
  }

  void trimForward() {
    Operation *terminator = block.getTerminator();
    terminator->setOperands(early, terminator->getNumOperands() - early, saved);
    eraseUnused(block);
    resultAttrs.truncate(early);
    resultAttrs.append(savedAttrs);
    entry.setType(builder.getFunctionType(entry.getArgumentTypes(), terminator->getOperandTypes()));
    entry.setAllResultAttrs(resultAttrs);
    llvm::BitVector unused;
    for (BlockArgument argument : entry.getArguments())
      unused.push_back(argument.use_empty());
    // This fails only for a function whose type cannot be rebuilt.
    (void)entry.eraseArguments(unused);
  }

  func::FuncOp entry, backward;
  unsigned early;
  Block &block;
  OpBuilder builder;

  DenseSet<Operation *> forward;
  /// With the length of the chain that ends in the op.
  DenseMap<Operation *, int> expansions;
  DenseMap<Value, OpOperand *> returnedAs;
  IRMapping copies;
  SmallVector<Value> saved;
  SmallVector<DictionaryAttr> resultAttrs, savedAttrs, argumentAttrs;
};

struct SplitBackward : impl::SplitBackwardBase<SplitBackward> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      Attribute mark = entry->removeDiscardableAttr(attr::ForwardResults);
      if (!mark)
        continue;
      auto early = dyn_cast<IntegerAttr>(mark);
      std::string name = (entry.getName() + "_backward").str();
      if (!early || early.getValue().isZero() || early.getValue().uge(entry.getNumResults()) ||
          symbols.lookup(name)) {
        emitError(entry.getLoc()) << attr::ForwardResults << " must count some but not all of the "
                                  << "results, and needs the name @" << name << " free";
        return signalPassFailure();
      }
      auto backward =
          func::FuncOp::create(entry.getLoc(), name, FunctionType::get(&getContext(), {}, {}));
      symbols.insert(backward, std::next(entry->getIterator()));
      Splitter(entry, backward, early.getValue().getZExtValue()).run();
    }
  }
};

} // namespace
} // namespace nc
