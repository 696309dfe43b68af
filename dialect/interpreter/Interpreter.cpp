// Walks blocks, calls and loops, and leaves the arithmetic to Evaluate.cpp.
#include "dialect/interpreter/Interpreter.h"

#include "dialect/Attributes.h"
#include "dialect/interpreter/Evaluate.h"
#include "dialect/ir/Decompose.h"

using namespace mlir;

namespace nc {
namespace {

/// Shared, so that calls and results copy nothing.
using Tensor = std::shared_ptr<const Elements>;
using Tensors = SmallVector<Tensor, 4>;

Tensor hold(Elements elements) { return std::make_shared<Elements>(std::move(elements)); }

Tensors hold(std::vector<Elements> list) {
  return llvm::map_to_vector<4>(list, [](Elements &elements) { return hold(std::move(elements)); });
}

std::vector<Elements> copy(const Tensors &tensors) {
  std::vector<Elements> list;
  for (const Tensor &tensor : tensors)
    list.push_back(*tensor);
  return list;
}

class Interpreter {
public:
  explicit Interpreter(const InterpreterOptions &options) : options(options) {}

  Tensors run(Block &block, Tensors arguments) {
    for (auto [argument, tensor] : llvm::zip(block.getArguments(), arguments))
      define(argument, std::move(tensor));
    for (Operation &op : block.without_terminator()) {
      Tensors results = run(&op, lookUp(&op));
      release(&op);
      hasReadBf16 |= options.noiseOfStorage && readsBf16(&op);
      for (auto [result, tensor] : llvm::zip(op.getResults(), results))
        define(result, options.noiseOfStorage && mayBeStoredAsBf16(result)
                           ? hold(withBf16Noise(*tensor, options.noiseSeed))
                           : std::move(tensor));
    }
    Tensors results = lookUp(&block.back());
    release(&block.back());
    return results;
  }

private:
  struct Slot {
    Tensor tensor;
    unsigned usesLeft;
  };

  bool readsBf16(Operation *op) const {
    auto reads = op->getAttrOfType<PrecisionAttr>("reads");
    return costOf(op) == Cost::Products &&
           (options.noiseOfBf16 || (reads && reads.getValue() == Precision::BF16));
  }

  bool isReadAsBf16(Value value) const {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return readsBf16(user) || (isView(user) && isReadAsBf16(user->getResult(0)));
    });
  }

  bool mayBeStoredAsBf16(OpResult value) const {
    Operation *maker = value.getOwner();
    // A decomposition has no parent, and what happens within it is never stored.
    if (!maker->getParentOp() || isView(maker) || !typeOf(value).getElementType().isF32() ||
        llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>))
      return false;
    bool isProduct = isa<MatmulOp, AttentionGradOp>(maker) ||
                     (isa<AttentionOp>(maker) && value.getResultNumber() == 0);
    return (isProduct && readsBf16(maker)) || (!value.hasOneUse() && isReadAsBf16(value)) ||
           (hasReadBf16 && multipliesSavedValue(maker));
  }

  /// Only the backward pass sees such a value rounded, so the noise goes on the product.
  static bool multipliesSavedValue(Operation *op) {
    return isa<MulOp>(op) && op->hasAttr(attr::Backward) &&
           llvm::any_of(op->getOperands(), [](Value operand) {
             while (auto reshape = operand.getDefiningOp<ReshapeOp>())
               operand = reshape.getInput();
             Operation *source = operand.getDefiningOp();
             return source && !source->hasAttr(attr::Backward) &&
                    (isPointwise(source) || isa<GatherOp>(source));
           });
  }

  void define(Value value, Tensor tensor) {
    if (!value.use_empty())
      slots[value] = {std::move(tensor), value.getNumUses()};
  }

  Tensors lookUp(Operation *op) {
    Tensors operands;
    for (Value value : op->getOperands())
      operands.push_back(slots.at(value).tensor);
    return operands;
  }

  /// Frees the values of `op`'s block that it was the last to use. A use inside a loop counts once
  /// the loop has ended.
  void release(Operation *op) {
    auto releaseOperands = [&](Operation *user) {
      for (Value value : user->getOperands())
        if (value.getParentBlock() == op->getBlock() && --slots[value].usesLeft == 0)
          slots.erase(value);
    };
    if (isa<LoopOp>(op))
      op->walk(releaseOperands);
    else
      releaseOperands(op);
  }

  Tensors run(Operation *op, Tensors operands) {
    if (op->hasTrait<Composite>())
      return run(decomposition(op), std::move(operands));
    if (auto call = dyn_cast<func::CallOp>(op))
      return run(body(op, call.getCalleeAttr()), std::move(operands));
    if (auto launch = dyn_cast<LaunchOp>(op))
      return run(body(op, launch.getKernelAttr()), std::move(operands));
    if (auto loop = dyn_cast<LoopOp>(op))
      return runLoop(loop, operands);
    if (auto table = dyn_cast<TableOp>(op)) {
      Elements values = std::move(interpret(table.getBody().front(), {}).front());
      for (double &value : values)
        value = static_cast<float>(value);
      return {hold(std::move(values))};
    }
    if (isa<StartOp, WaitOp>(op))
      llvm::reportFatalInternalError("one rank's part of a model cannot be interpreted alone");
    if (auto grad = dyn_cast<GradOp>(op)) {
      if (!options.gradient)
        llvm::reportFatalInternalError("autodiff must run before nc.grad is interpreted");
      return hold(options.gradient(grad, copy(operands)));
    }
    SmallVector<const Elements *, 4> inputs;
    for (const Tensor &operand : operands)
      inputs.push_back(operand.get());
    bool isExact = isView(op) || noiseless.contains(op);
    Elements result = evaluate(op, inputs, isExact ? InterpreterOptions() : options);
    if (options.atStopGradient && isa<StopGradientOp>(op))
      options.atStopGradient(result);
    return {hold(std::move(result))};
  }

  Block &body(Operation *call, FlatSymbolRefAttr name) {
    return symbols.lookupNearestSymbolFrom<func::FuncOp>(call, name).front();
  }

  /// A block of its own, so that the module stays as it is.
  Block &decomposition(Operation *op) {
    std::unique_ptr<Block> &block = decompositions[op];
    if (block)
      return *block;
    block = std::make_unique<Block>();
    OpBuilder builder(op->getContext());
    builder.setInsertionPointToEnd(block.get());
    Operation *composite = builder.insert(op->clone());
    for (OpOperand &operand : composite->getOpOperands())
      operand.set(block->addArgument(operand.get().getType(), op->getLoc()));
    Build build(builder, op->getLoc());
    SmallVector<Value> results = decompose(build, composite);
    build.op<YieldOp>(results);
    // Noise on the log-sum-exp would excuse a gradient that loses the weights to its rounding.
    if (isa<AttentionOp>(op))
      noiseless.insert(results[1].getDefiningOp());
    composite->erase();
    return *block;
  }

  /// Each team has its own totals, so a body that does more than add to one shows up here too.
  Tensors runLoop(LoopOp loop, const Tensors &inputs) {
    int64_t trips = loop.getTrips(), teams = loop.getTeams(), sums = loop.getSums();
    std::vector<Elements> results(loop.getNumResults());
    for (int64_t i = 0; i < sums; ++i)
      results[i].resize(sizeOf(loop.getResult(i)));
    for (int64_t team = 0; team < teams; ++team) {
      Tensors totals;
      for (int64_t i = 0; i < sums; ++i)
        totals.push_back(hold(Elements(results[i].size())));
      for (int64_t trip = team * trips / teams; trip < (team + 1) * trips / teams; ++trip) {
        Tensors arguments;
        for (const Tensor &input : inputs) {
          int64_t size = std::ssize(*input) / trips;
          arguments.push_back(
              hold(Elements(input->begin() + trip * size, input->begin() + (trip + 1) * size)));
        }
        arguments.append(totals);
        totals = run(loop.getBody().front(), std::move(arguments));
        for (int64_t i = sums; i < std::ssize(results); ++i)
          llvm::append_range(results[i], *totals[i]);
        totals.truncate(sums);
      }
      for (int64_t i = 0; i < sums; ++i)
        for (size_t j = 0; j < results[i].size(); ++j)
          results[i][j] += (*totals[i])[j];
    }
    return hold(std::move(results));
  }

  const InterpreterOptions &options;
  bool hasReadBf16 = false;
  /// Functions do not recurse, so one map serves all calls.
  DenseMap<Value, Slot> slots;
  DenseMap<Operation *, std::unique_ptr<Block>> decompositions;
  DenseSet<Operation *> noiseless;
  SymbolTableCollection symbols;
};

} // namespace

std::vector<Elements> interpret(Block &block, std::vector<Elements> arguments,
                                const InterpreterOptions &options) {
  return copy(Interpreter(options).run(block, hold(std::move(arguments))));
}

std::vector<Elements> interpret(func::FuncOp function, std::vector<Elements> arguments,
                                const InterpreterOptions &options) {
  return interpret(function.front(), std::move(arguments), options);
}

} // namespace nc
