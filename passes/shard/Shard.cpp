// Writes one rank's program. Ranks differ in their rows and in the matrices that they own, so each
// has a program of its own, and nothing is padded.
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Passes.h"
#include "passes/batch/StartEarly.h"
#include "passes/graph/Simplify.h"
#include "passes/shard/Schedule.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_SHARDENTRIES
#include "passes/Passes.h.inc"

namespace {

using namespace shard;

/// Builds the new ops after the old ones, which are then unused.
class Rewriter {
public:
  Rewriter(func::FuncOp entry, const Placement &placement, RankOfJob job)
      : entry(entry), block(entry.front()), placement(placement), job(job),
        builder(block.getTerminator()), build(builder, entry.getLoc()) {}

  void run(const Schedule &schedule) {
    for (Value argument : block.getArguments())
      if (std::optional<Layout> layout = placement.layoutOfArgument(argument);
          !layout || layout->rowsOf(job) > 0)
        local[argument] = argument;
    for (auto [number, stage] : llvm::enumerate(schedule.stages)) {
      for (Operation *op : stage)
        rewrite(op);
      if (number < schedule.buckets.size())
        exchange(schedule.buckets[number], static_cast<int64_t>(number));
    }
    rewritePorts();
    eraseUnused(block);
    startEarly(block);
  }

private:
  Value zerosLike(Value value) { return build.like(value, 0); }

  /// Null where this rank's part is empty.
  Value valueFor(OpOperand &use) {
    Value old = use.get();
    std::optional<Exchange> kind = placement.exchangeFor(use);
    Value value = kind ? exchanged.lookup({old, *kind}) : local.lookup(old);
    if (placement.formOf(use) != Form::Summand)
      return value;
    bool everywhere = kind || placement.heldOf(old).kind == Held::Whole;
    return !value || (everywhere && job.rank > 0) ? zerosLike(old) : value;
  }

  /// This rank's range of one axis of a whole value.
  Value cut(Value whole, int64_t axis, Layout layout) {
    if (AxisResizer::isUniform(whole, axis, layout.rows))
      return resizerFor(layout).operand(whole, axis);
    Value &part = slices[{whole, axis, layout.rows}];
    int64_t run = shapeOf(whole)[axis] / layout.rows;
    if (!part)
      part = build.slice(whole, axis, run * layout.firstRow(job.rank, job.ranks),
                         run * layout.rowsOf(job));
    return part;
  }

  AxisResizer &resizerFor(Layout layout) {
    return resizers.try_emplace(layout.rows, builder, layout.rows, layout.rowsOf(job))
        .first->second;
  }

  void rewrite(Operation *op) {
    const Site &site = placement.siteOf(op);
    Layout layout = placement.layoutOf(site.home);
    build.loc = op->getLoc();
    if ((site.kind == Site::Batch || site.kind == Site::Home) && layout.rowsOf(job) == 0) {
      for (Value result : op->getResults())
        if (placement.heldOf(result).kind == Held::Summand)
          local[result] = isa<ScatterAddOp>(op) ? valueFor(op->getOpOperand(0)) : zerosLike(result);
      return;
    }
    SmallVector<Value> operands;
    for (OpOperand &use : op->getOpOperands())
      operands.push_back(valueFor(use));
    for (auto [use, value, axis] : llvm::zip(op->getOpOperands(), operands, site.cut.operands))
      if (axis != NoAxis && placement.formOf(use) == Form::Whole)
        value = cut(value, axis, layout);
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    for (auto [result, axis] : llvm::zip(copy->getResults(), site.cut.results))
      result.setType(resizerFor(layout).resized(result, axis));
    for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults()))
      local[old] = result;
  }

  void exchange(const Bucket &bucket, int64_t number) {
    bool reduces = bucket.kind == Exchange::AllReduce;
    SmallVector<Value> inputs, received;
    SmallVector<Type> types;
    SmallVector<int64_t> owners;
    for (Value value : bucket.values) {
      Layout layout = placement.layoutOf(placement.heldOf(value).home);
      owners.push_back(layout.owner);
      if (Value input = local.lookup(value))
        inputs.push_back(input);
      if (Type type = bucket.kind == Exchange::ReduceScatter ? layout.partOf(typeOf(value), job)
                                                             : typeOf(value)) {
        types.push_back(type);
        received.push_back(value);
      }
    }
    build.loc = bucket.values.back().getLoc();
    auto start =
        build.op<StartOp>(RankedTensorType::get({}, builder.getI1Type()), bucket.kind, number,
                          inputs, reduces ? nullptr : builder.getDenseI64ArrayAttr(owners));
    auto wait = build.op<WaitOp>(types, start.getTicket());
    for (auto [old, result] : llvm::zip(received, wait.getResults()))
      exchanged[{old, bucket.kind}] = result;
  }

  /// Adds `nc.shard` to a port's attributes, and returns the port's new type.
  RankedTensorType describe(Value whole, Layout layout, DictionaryAttr &attributes) {
    PortShard shard{typeOf(whole), layout};
    NamedAttrList list(attributes);
    list.set(attr::Shard, shard.toAttribute());
    if (layout.rowsOf(job) == 0) {
      list.erase(attr::BatchAxis);
      list.erase(attr::TimeAxis);
    }
    attributes = list.getDictionary(builder.getContext());
    return shard.portType(job);
  }

  void rewritePorts() {
    Operation *terminator = block.getTerminator();
    SmallVector<DictionaryAttr> argumentAttributes, resultAttributes;
    entry.getAllArgAttrs(argumentAttributes);
    entry.getAllResultAttrs(resultAttributes);
    SmallVector<Value> results;
    for (auto [use, attributes, replaced] :
         llvm::zip(terminator->getOpOperands(), resultAttributes, replacedBy(entry))) {
      Value &value = results.emplace_back(valueFor(use));
      if (std::optional<Layout> layout = placement.layoutOfResult(use.getOperandNumber())) {
        RankedTensorType type = describe(use.get(), *layout, attributes);
        if (!value)
          value = replaced ? block.getArgument(*replaced) : build.splat(type, 0);
      }
    }
    for (auto [argument, attributes] : llvm::zip(block.getArguments(), argumentAttributes))
      if (std::optional<Layout> layout = placement.layoutOfArgument(argument))
        argument.setType(describe(argument, *layout, attributes));
    terminator->setOperands(results);
    entry.setType(builder.getFunctionType(block.getArgumentTypes(), terminator->getOperandTypes()));
    entry.setAllArgAttrs(argumentAttributes);
    entry.setAllResultAttrs(resultAttributes);
  }

  func::FuncOp entry;
  Block &block;
  const Placement &placement;
  RankOfJob job;
  OpBuilder builder;
  Build build;
  llvm::DenseMap<Value, Value> local;
  llvm::DenseMap<std::pair<Value, Exchange>, Value> exchanged;
  llvm::DenseMap<std::tuple<Value, int64_t, int64_t>, Value> slices;
  std::map<int64_t, AxisResizer> resizers;
};

struct ShardEntries : impl::ShardEntriesBase<ShardEntries> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (rank < 0 || rank >= ranks || ranks > MaxRanks || module->hasAttr(attr::Ranks)) {
      emitError(module.getLoc(), "nc-shard needs a whole model, and 0 <= rank < ranks <= ")
          << MaxRanks;
      return signalPassFailure();
    }
    if (ranks == 1)
      return;
    Builder builder(module.getContext());
    module->setAttr(attr::Rank, builder.getI64IntegerAttr(rank));
    module->setAttr(attr::Ranks, builder.getI64IntegerAttr(ranks));
    Rules rules(disable, remarks);
    for (auto entry : module.getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      eraseUnused(entry.front());
      flattenBatchFirst(entry);
      std::optional<Placement> placement = Placement::of(entry, ranks, rules);
      if (!placement)
        continue;
      int64_t bytes = rules.enabled(BucketRule) ? bucketBytes : 1;
      Rewriter(entry, *placement, {rank, ranks}).run(schedule(entry.front(), *placement, bytes));
    }
  }
};

} // namespace
} // namespace nc
