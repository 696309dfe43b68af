#include "dialect/Attributes.h"
#include "passes/Passes.h"
#include "passes/batch/Axes.h"
#include "passes/batch/BatchConstants.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_RESIZEBATCH
#include "passes/Passes.h.inc"

namespace {

/// Builds each function again for each way in which the batch reaches its arguments.
class Resizer {
public:
  struct Resized {
    func::FuncOp function;
    Shape resultAxes;
  };

  Resizer(ModuleOp module, int64_t rows) : module(module), symbols(module), rows(rows) {}

  LogicalResult run() {
    auto originals = llvm::to_vector(module.getOps<func::FuncOp>());
    bool found = false;
    for (func::FuncOp entry : originals) {
      if (!entry.isPublic())
        continue;
      auto [axes, size] = batchAxesOf(entry);
      if (size == 0 && llvm::any_of(axes, [](int64_t axis) { return axis != NoAxis; }))
        return entry.emitError("the inputs of @") << entry.getName() << " differ in batch size";
      found |= size > 0;
      if (size > 0 && failed(resizeEntry(entry, axes, size)))
        return failure();
    }
    if (!found)
      return emitError(module.getLoc(),
                       "no input has nc.batch_axis, so there is no batch to resize");
    replaceOriginals();
    return success();
  }

private:
  LogicalResult resizeEntry(func::FuncOp entry, const Shape &axes, int64_t length) {
    FailureOr<Resized> resized = resize(entry, axes, length);
    if (failed(resized))
      return failure();
    for (auto [index, axis] : llvm::enumerate(resized->resultAxes)) {
      auto declared = entry.getResultAttrOfType<IntegerAttr>(index, attr::BatchAxis);
      if (declared && declared.getInt() != axis)
        return refuse(entry.front().getTerminator(), "gives result " + Twine(index) +
                                                         ", whose nc.batch_axis does not run "
                                                         "over the inputs' rows");
    }
    return length == rows ? success() : refuseBatchConstants(entry, symbols);
  }

  FailureOr<Resized> resize(func::FuncOp original, const Shape &argumentAxes, int64_t length) {
    auto key = std::tuple(original.getOperation(), argumentAxes, length);
    if (auto known = done.find(key); known != done.end())
      return known->second;
    func::FuncOp function = original.cloneWithoutRegions();
    symbols.insert(function, original->getIterator());
    Block &body = function.getBody().emplaceBlock();
    OpBuilder builder = OpBuilder::atBlockEnd(&body);
    Walk walk{builder, AxisResizer(builder, length, rows), length};
    for (auto [argument, axis] : llvm::zip(original.getArguments(), argumentAxes)) {
      walk.resizer.map(argument, axis,
                       body.addArgument(walk.resizer.resized(argument, axis), argument.getLoc()));
      walk.axes[argument] = axis;
    }
    for (Operation &op : original.front().without_terminator())
      if (failed(resize(&op, walk)))
        return failure();

    Operation *terminator = original.front().getTerminator();
    Shape resultAxes = walk.axesOf(terminator->getOperands());
    terminator = walk.resizer.clone(terminator, {resultAxes, {}});
    function.setType(
        builder.getFunctionType(body.getArgumentTypes(), terminator->getOperandTypes()));
    eraseUnused(body);
    copies.emplace_back(original, function);
    return done[key] = {function, resultAxes};
  }

  struct Walk {
    OpBuilder &builder;
    AxisResizer resizer;
    int64_t length;
    llvm::DenseMap<Value, int64_t> axes = llvm::DenseMap<Value, int64_t>();

    Shape axesOf(ValueRange values) const {
      return Shape(llvm::map_range(values, [&](Value v) { return axes.lookup_or(v, NoAxis); }));
    }
  };

  LogicalResult resize(Operation *op, Walk &walk) {
    // Its body may read the batch without naming it as an operand.
    if (isa<LoopOp>(op))
      return refuse(op, "has a fixed number of trips");
    AxisMap cut{walk.axesOf(op->getOperands()), Shape(op->getNumResults(), NoAxis)};
    auto *carrier = llvm::find_if(cut.operands, [](int64_t axis) { return axis != NoAxis; });
    func::FuncOp callee;
    if (carrier != cut.operands.end() && isa<func::CallOp, GradOp>(op)) {
      auto name = cast<FlatSymbolRefAttr>(*op->getInherentAttr("callee"));
      FailureOr<Resized> resized =
          resize(symbols.lookup<func::FuncOp>(name.getAttr()), cut.operands, walk.length);
      if (failed(resized))
        return failure();
      callee = resized->function;
      cut.results = resized->resultAxes;
      if (auto grad = dyn_cast<GradOp>(op))
        for (int64_t argument : grad.getWrt())
          cut.results.push_back(cut.operands[argument]);
    } else if (carrier != cut.operands.end()) {
      std::optional<AxisMap> found =
          cutByOperand(op, carrier - cut.operands.begin(), *carrier, walk.length);
      if (!found)
        return refuse(op, "mixes the rows of the batch");
      for (auto [operand, has, needs] : llvm::zip(op->getOperands(), cut.operands, found->operands))
        if (has != needs && (has != NoAxis || !AxisResizer::isUniform(operand, needs, walk.length)))
          return refuse(op, "has an operand that is tied to the old batch size");
      cut = *found;
    } else if (auto sum = dyn_cast<ReduceOp>(op); sum && countsRows(sum, walk.length)) {
      return refuse(op, "may count the rows of the old batch; count the elements of an input");
    }
    Operation *copy = walk.resizer.clone(op, cut);
    if (callee)
      copy->setInherentAttr(walk.builder.getStringAttr("callee"), FlatSymbolRefAttr::get(callee));
    for (auto [result, axis] : llvm::zip(op->getResults(), cut.results))
      walk.axes[result] = axis;
    return success();
  }

  /// Whether `sum` adds up copies of one value, along an axis as long as the batch.
  static bool countsRows(ReduceOp sum, int64_t length) {
    return sum.getKind() == Reduction::Sum && length > 1 &&
           llvm::any_of(sum.getAxes(), [&](int64_t axis) {
             return shapeOf(sum.getInput())[axis] == length &&
                    AxisResizer::isUniform(sum.getInput(), axis, length);
           });
  }

  static LogicalResult refuse(Operation *op, const Twine &why) {
    return emitError(op->getLoc(), "cannot change the batch size: ") << op->getName() << " " << why;
  }

  /// Drops the originals that nothing calls any more, and gives a copy the freed name.
  void replaceOriginals() {
    // Callers were finished after their callees.
    for (auto [original, copy] : llvm::reverse(copies)) {
      if (gone.contains(original))
        continue;
      if (!SymbolTable::symbolKnownUseEmpty(original, module)) {
        if (original.isPublic())
          copy.setPrivate();
        continue;
      }
      StringAttr name = original.getNameAttr();
      gone.insert(original);
      symbols.erase(original);
      std::ignore = symbols.rename(copy, name);
    }
  }

  ModuleOp module;
  SymbolTable symbols;
  int64_t rows;
  std::map<std::tuple<Operation *, Shape, int64_t>, Resized> done;
  SmallVector<std::pair<func::FuncOp, func::FuncOp>> copies;
  llvm::DenseSet<Operation *> gone;
};

struct ResizeBatch : impl::ResizeBatchBase<ResizeBatch> {
  using Base::Base;

  void runOnOperation() override {
    if (rows < 1) {
      emitError(getOperation().getLoc(), "the batch size must be at least 1");
      signalPassFailure();
    } else if (failed(Resizer(getOperation(), rows).run())) {
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace nc
