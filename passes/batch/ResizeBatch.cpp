#include "dialect/Attributes.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Verify.h"
#include "passes/Passes.h"
#include "passes/batch/Axes.h"
#include "passes/batch/BatchConstants.h"
#include "passes/graph/FoldConstants.h"
#include "passes/graph/Simplify.h"
#include "passes/graph/Unflatten.h"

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
    foldConstants(module);
    unflattenRows(module);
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
    /// The values that depend on random numbers, and not on the batch.
    llvm::DenseSet<Value> drawn = llvm::DenseSet<Value>();
    llvm::DenseSet<std::pair<Value, int64_t>> provided =
        llvm::DenseSet<std::pair<Value, int64_t>>();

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
      bool sums = llvm::is_contained(found->results, NoAxis);
      for (auto [operand, has, needs] : llvm::zip(op->getOperands(), cut.operands, found->operands))
        if (has != needs && (has != NoAxis || !provide(operand, needs, sums, walk)))
          return refuse(op, "has an operand that is tied to the old batch size");
      cut = *found;
    } else if (auto sum = dyn_cast<ReduceOp>(op); sum && countsRows(sum, walk.length)) {
      return refuse(op, "may count the rows of the old batch; count the elements of an input");
    } else if (isa<RandomOp>(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
                 return walk.drawn.contains(operand);
               })) {
      walk.drawn.insert_range(op->getResults());
    }
    Operation *copy = walk.resizer.clone(op, cut);
    if (callee)
      copy->setInherentAttr(walk.builder.getStringAttr("callee"), FlatSymbolRefAttr::get(callee));
    for (auto [result, axis] : llvm::zip(op->getResults(), cut.results))
      walk.axes[result] = axis;
    return success();
  }

  /// Lets the resizer build a value that does not come from the batch with the new rows along
  /// `axis`. Returns whether it can. The op that needs it `sums` along that axis, or keeps it.
  bool provide(Value value, int64_t axis, bool sums, Walk &walk, int depth = 0) const {
    constexpr int MaxDepth = 256;
    if (axis == NoAxis || walk.provided.contains({value, axis}))
      return true;
    Operation *op = value.getDefiningOp();
    if (isa_and_present<RandomOp>(op) && shapeOf(value)[axis] % walk.length == 0) {
      // Each new row draws numbers of its own.
      walk.resizer.clone(op, {{NoAxis, NoAxis}, {axis}});
    } else if (walk.drawn.contains(value)) {
      std::optional<AxisMap> cut = cutByResult(value, axis, walk.length);
      if (!cut || depth == MaxDepth ||
          !llvm::all_of_zip(op->getOperands(), cut->operands, [&](Value operand, int64_t own) {
            return provide(operand, own, sums, walk, depth + 1);
          }))
        return false;
    } else if (walk.length == 1 && !sums && !splatValue(value)) {
      // A batch of one row needs no broadcast to meet a weight. Every new row meets the same one.
      Build b(walk.builder, value.getLoc());
      Shape shape(shapeOf(value)), others;
      shape.insert(shape.begin() + axis, rows);
      for (int64_t own : llvm::seq(rankOf(value)))
        others.push_back(own + (own >= axis));
      Value one = walk.resizer.operand(value, NoAxis);
      RankedTensorType type = walk.resizer.resized(value, axis);
      if (shapeOf(value)[axis] == 1)
        walk.resizer.map(value, axis, b.spread(one, type.getShape()));
      else if (std::ssize(shape) <= MaxRank)
        walk.resizer.map(value, axis, b.reshape(b.broadcast(one, shape, others), type.getShape()));
      else
        return false;
    } else if (!AxisResizer::isUniform(value, axis, walk.length)) {
      return false;
    }
    walk.provided.insert({value, axis});
    return true;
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
