#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/batch/Axes.h"
#include "passes/batch/Slices.h"
#include "passes/batch/StartEarly.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SPLITBATCH
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "slice-batch";

/// The transpose that a loss's gradient only goes to. The loss computes it in that layout, which is
/// the weight's own, so it is summed in it too.
TransposeOp flipOf(Value total) {
  auto flip = total.hasOneUse() ? dyn_cast<TransposeOp>(*total.user_begin()) : nullptr;
  return flip && unflipped(flip) == total && total.getDefiningOp()->hasTrait<Composite>() ? flip
                                                                                          : nullptr;
}

/// Which ops of an entry go into the loop, and what crosses its border.
class BatchLoop {
public:
  BatchLoop(func::FuncOp entry, const Rules &rules) : block(entry.front()), rules(rules) {
    Shape argumentAxes;
    std::tie(argumentAxes, rows) = batchAxesOf(entry);
    for (auto [argument, axis] : llvm::zip(entry.getArguments(), argumentAxes))
      if (axis != NoAxis)
        axes[argument] = axis;
  }

  LogicalResult analyze() {
    if (rows == 0 && !axes.empty())
      return decline(block.getParentOp(), "has inputs that differ in batch size");
    if (rows < 2 || failed(followBatch()))
      return failure();
    findEarlyOps();
    return findBorder();
  }

  void build(Slicing slicing) {
    OpBuilder builder(block.getTerminator());
    Build build(builder, block.getParentOp()->getLoc());
    SmallVector<Operation *> late;
    for (Operation &op : block.without_terminator())
      if (!before.contains(&op) && !inside.contains(&op))
        late.push_back(&op);
    auto types = llvm::map_to_vector(totals, [](Value total) { return total.getType(); });
    SmallVector<Value> results =
        buildSlices(build, slicing, inputs.getArrayRef(), types,
                    [&](Build &inner, int64_t sliceRows, ValueRange slices, ValueRange sums) {
                      return buildBody(inner, sliceRows, slices, sums);
                    });
    for (auto [old, result] : llvm::zip(llvm::concat<Value>(totals, joined), results)) {
      // What a scatter-add started from is added once, not on every trip.
      auto scatter = old.getDefiningOp<ScatterAddOp>();
      if (!scatter || splatValue(scatter.getTable()) == 0.0) {
        old.replaceAllUsesWith(result);
        continue;
      }
      auto sum = build.op<AddOp>(result, scatter.getTable());
      old.replaceAllUsesWith(sum.getResult());
      late.insert(llvm::find_if(late, [&](Operation *op) { return scatter->isBeforeInBlock(op); }),
                  sum);
      sum->moveAfter(scatter);
    }
    for (Operation *op : late)
      op->moveBefore(block.getTerminator());
    eraseUnused(block);
  }

  int64_t rows = 0;
  /// For one row: the activations that may be alive at once, and the largest of them.
  int64_t rowBytes = 0;
  int64_t widestBytes = 0;
  int64_t totalBytes = 0;
  bool multiplies = false;
  /// The op that keeps the batch whole, and why.
  Operation *obstacle = nullptr;
  std::string reason;

private:
  LogicalResult decline(Operation *op, const Twine &why) {
    obstacle = op;
    reason = (op->getName().getStringRef() + " " + why).str();
    rules.declined(op, Rule, reason + ", so the batch stays whole");
    return failure();
  }

  LogicalResult followBatch() {
    for (Operation &op : block.without_terminator()) {
      // Its body may read the batch without naming it as an operand.
      if (isa<LoopOp>(op))
        return decline(&op, "is a loop already");
      auto carrier = llvm::find_if(op.getOpOperands(),
                                   [&](OpOperand &use) { return axes.contains(use.get()); });
      if (carrier == op.getOpOperands().end())
        continue;
      std::optional<AxisMap> cut =
          cutByOperand(&op, carrier->getOperandNumber(), axes[carrier->get()], rows);
      if (!cut)
        return decline(&op, "mixes rows");
      for (auto [operand, axis] : llvm::zip(op.getOperands(), cut->operands))
        if (axes.lookup_or(operand, axis) != axis)
          return decline(&op, "pairs each row with every other");
      for (auto [result, axis] : llvm::zip(op.getResults(), cut->results))
        if (axis != NoAxis)
          axes[result] = axis;
      inside.insert({&op, *cut});
    }
    return success();
  }

  /// Whatever rows read that does not carry the batch must be complete before the loop, and so
  /// must everything that leads to it.
  void findEarlyOps() {
    for (Operation &op : llvm::reverse(block.without_terminator())) {
      bool early = before.contains(&op);
      if (!early && !inside.contains(&op))
        continue;
      for (OpOperand &use : op.getOpOperands()) {
        bool onlyAdded = isa<ScatterAddOp>(op) && use.getOperandNumber() == 0;
        if (Operation *source = use.get().getDefiningOp();
            source && (early || (!axes.contains(use.get()) && !onlyAdded)))
          before.insert(source);
      }
    }
  }

  LogicalResult findBorder() {
    for (auto &[op, cut] : inside)
      if (before.contains(op) && (flopsOf(op) > 0 || op->hasTrait<Composite>()))
        return decline(op, "leads to a sum over the batch that later rows read");
    inside.remove_if([&](auto &entry) { return before.contains(entry.first); });
    for (auto &[op, cut] : inside) {
      for (auto [operand, axis] : llvm::zip(op->getOperands(), cut.operands)) {
        if (axis == NoAxis || inside.contains(operand.getDefiningOp()) ||
            (!axes.contains(operand) && AxisResizer::isUniform(operand, axis, rows)))
          continue;
        if (axis != 0)
          return decline(op, "reads a tensor whose batch axis is not the first");
        inputs.insert(operand);
      }
      for (auto [result, axis] : llvm::zip(op->getResults(), cut.results))
        if (failed(addResult(result, axis)))
          return failure();
    }
    return success(!inputs.empty());
  }

  LogicalResult addResult(OpResult result, int64_t axis) {
    Operation *op = result.getOwner();
    multiplies |= flopsOf(op) > 0 || op->hasTrait<Composite>();
    if (axis == NoAxis) {
      if (!typeOf(result).getElementType().isF32())
        return decline(op, "sums integers over the batch");
      totals.push_back(flipOf(result) ? flipOf(result).getResult() : Value(result));
      totalBytes += bytesOf(result);
      return success();
    }
    if (llvm::is_contained(result.getUsers(), block.getTerminator())) {
      if (axis != 0)
        return decline(op, "gives a result whose batch axis is not the first");
      joined.push_back(result);
    }
    // About half as much again as the anchors' results is saved for the backward pass.
    if (isAnchor(op) || isa<GatherOp, TakeOp, ReduceOp>(op)) {
      int64_t bytes = bytesOf(isa<ReduceOp>(op) ? op->getOperand(0) : result) / rows;
      widestBytes = std::max(widestBytes, bytes);
      if (!isBackward(op) && !isa<ReduceOp>(op))
        rowBytes += bytes * 3 / 2;
    }
    return success();
  }

  SmallVector<Value> buildBody(Build &build, int64_t sliceRows, ValueRange slices,
                               ValueRange sums) {
    AxisResizer resizer(build.builder, rows, sliceRows);
    for (auto [input, slice] : llvm::zip(inputs, slices))
      resizer.map(input, 0, slice);
    SmallVector<Value> yielded;
    for (auto &[op, cut] : inside) {
      Operation *copy = resizer.clone(op, cut);
      for (auto [result, axis] : llvm::zip(copy->getResults(), cut.results)) {
        if (axis != NoAxis)
          continue;
        Value total = sums[yielded.size()];
        if (isa<ScatterAddOp>(copy)) {
          copy->setOperand(0, total);
          yielded.push_back(result);
          continue;
        }
        Build own(build.builder, op->getLoc());
        yielded.push_back(own.add(total, flipOf(op->getResult(result.getResultNumber()))
                                             ? own.flip(result)
                                             : Value(result)));
        if (isBackward(op))
          yielded.back().getDefiningOp()->setAttr(attr::Backward, build.builder.getUnitAttr());
      }
    }
    for (Value value : joined)
      yielded.push_back(resizer.operand(value, 0));
    return yielded;
  }

  Block &block;
  const Rules &rules;
  llvm::DenseMap<Value, int64_t> axes;
  llvm::MapVector<Operation *, AxisMap> inside;
  llvm::DenseSet<Operation *> before;
  llvm::SetVector<Value> inputs;
  SmallVector<Value> totals;
  SmallVector<Value> joined;
};

struct SplitBatch : impl::SplitBatchBase<SplitBatch> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      BatchLoop loop(entry, rules);
      if (!entry.isPublic())
        continue;
      flattenBatchFirst(entry);
      if (failed(loop.analyze())) {
        if (!loop.obstacle || keepsToMicroBatch(entry, loop.rows))
          continue;
        emitError(loop.obstacle->getLoc())
            << "micro_batch_size=" << microBatch.getValue() << " cannot be honoured in @"
            << entry.getName() << ": " << loop.reason;
        return signalPassFailure();
      }
      Slicing slicing = choose(loop, budgetFor(entry, loop), rules.enabled(Rule) && cacheBytes > 0);
      if (slicing.sliceRows >= loop.rows) {
        rules.declined(entry, Rule,
                       "slices would not be faster, and the whole batch fits in memory");
        continue;
      }
      rules.fired(entry, Rule,
                  llvm::formatv("{0} rows in slices of {1}, on {2} teams", loop.rows,
                                slicing.sliceRows, slicing.teams));
      // Outside the loop, the last micro-batch finishes one gradient after another, and each can
      // travel to other ranks meanwhile. A slice for the cache is too short for that to matter.
      slicing.lastApart = !entry.getOps<StartOp>().empty() && slicing.teams == 1 &&
                          (cacheBytes == 0 || microBatch > 0);
      loop.build(slicing);
      startEarly(entry.front());
    }
  }

  /// Whether an entry that stays as it is has short enough passes, as the dump of a split one has.
  bool keepsToMicroBatch(func::FuncOp entry, int64_t rows) const {
    auto isBatch = [&](Value input) {
      auto argument = dyn_cast<BlockArgument>(storageOf(input).first);
      return argument && entry.getArgAttr(argument.getArgNumber(), attr::BatchAxis);
    };
    // The last slice may stand after the loop.
    auto slicesRows = [&](LoopOp loop) {
      return llvm::any_of(loop.getInputs(), isBatch) && (loop.getTrips() + 1) * microBatch >= rows;
    };
    return microBatch == 0 ||
           (rows > 0 && (rows <= microBatch || llvm::any_of(entry.getOps<LoopOp>(), slicesRows)));
  }

  /// On a small device, the weights, the state and the gradients leave less than the budget.
  int64_t budgetFor(func::FuncOp entry, const BatchLoop &loop) const {
    if (deviceBytes == 0)
      return memoryBudget;
    // Beside each gradient there may be a copy of its weight in bf16.
    int64_t room = deviceBytes - loop.totalBytes - loop.totalBytes / 2;
    for (Value argument : entry.getArguments())
      room -= bytesOf(argument);
    return std::clamp<int64_t>(room, 0, memoryBudget);
  }

  Slicing choose(const BatchLoop &loop, int64_t budget, bool forCache) const {
    int64_t rowBytes = std::max<int64_t>({loop.rowBytes, loop.widestBytes, 1});
    int64_t mostRows = microBatch > 0 ? microBatch : std::max<int64_t>(budget / rowBytes, 1);
    mostRows = std::min(mostRows, loop.rows);
    // Every trip reads the weights and adds to the totals, so a slice must outweigh them.
    int64_t wanted = std::max(ceilDiv(2 * loop.totalBytes, rowBytes),
                              cacheBytes / std::max<int64_t>(loop.widestBytes, 1));
    // Each trip rounds the f32 totals. Without products, which round as much, short slices gain
    // little and would make a long sum drift.
    int64_t mostTrips = loop.totalBytes == 0 ? loop.rows : loop.multiplies ? 256 : 16;
    for (int64_t teams = threads; forCache && teams > 0; --teams) {
      // Each team keeps totals of its own, which may not cost more than the batch would.
      if (threads % teams != 0 || (teams > 1 && teams * loop.totalBytes > loop.rows * rowBytes))
        continue;
      // A team's threads share a slice, and their caches with it.
      int64_t fitting = wanted * (threads / teams);
      int64_t fewest = microBatch > 0 ? 1 : ceilDiv(loop.rows, teams * mostTrips);
      int64_t limit = microBatch > 0 ? mostRows : std::min(mostRows, std::max(fitting, fewest));
      for (int64_t rows = limit; rows >= fewest && (teams > 1 || threads == 1); --rows) {
        int64_t trips = loop.rows / rows;
        bool even = microBatch > 0 || loop.rows % rows == 0 || rows == fewest;
        bool balanced = 10 * trips >= 9 * roundUp(trips, teams);
        bool fits = teams * rows * rowBytes + (teams - 1) * loop.totalBytes <= budget;
        bool worthwhile = microBatch > 0 || 4 * rows * rowBytes >= loop.totalBytes;
        if (even && balanced && fits && worthwhile)
          return {loop.rows, rows, teams};
        if (microBatch > 0)
          break;
      }
    }
    // Equal slices need only one set of kernels.
    for (int64_t rows = mostRows; microBatch <= 0 && 2 * rows > mostRows; --rows)
      if (loop.rows % rows == 0)
        return {loop.rows, rows, 1};
    return {loop.rows, mostRows, 1};
  }
};

} // namespace
} // namespace nc
