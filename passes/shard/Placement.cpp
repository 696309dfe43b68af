// Any placement is correct, since a use that needs more than its rank holds gets it by an exchange.
// These rules only keep exchanges few, and the optimizer's work and state on one rank each.
#include "passes/shard/Placement.h"

#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"

using namespace mlir;

namespace nc::shard {

/// A smaller tensor is not worth a message to each rank, and goes whole to one.
constexpr int64_t FewestElementsByRows = 1024;

static bool isAddedTable(OpOperand &use) {
  return isa<ScatterAddOp>(use.getOwner()) && use.getOperandNumber() == 0;
}

Placement::Placement(func::FuncOp entry, int64_t ranks, const Rules &rules)
    : entry(entry), block(&entry.front()), ranks(ranks), rules(&rules),
      replaced(replacedBy(entry)) {}

std::optional<Placement> Placement::of(func::FuncOp entry, int64_t ranks, const Rules &rules) {
  Placement self(entry, ranks, rules);
  if (failed(self.followBatch()) || failed(self.checkPorts()))
    return std::nullopt;
  self.findEarlyOps();
  for (Operation &op : self.block->without_terminator())
    self.place(&op);
  for (Value result : self.block->getTerminator()->getOperands())
    self.settle(result);
  self.chooseOwners();
  for (Operation &op : llvm::reverse(self.block->without_terminator()))
    self.adopt(&op);
  self.shardState();
  return self;
}

//===--- The batch ---===//

LogicalResult Placement::decline(Operation *op, const Twine &why) const {
  rules->declined(op, BatchRule,
                  op->getName().getStringRef() + " " + why + ", so rank 0 runs the entry alone");
  return failure();
}

LogicalResult Placement::followBatch() {
  auto [axes, rows] = batchAxesOf(entry);
  if (rows == 0)
    return failure();
  if (rows == 1)
    return decline(entry, "has a batch of one row");
  batch.rows = rows;
  for (auto [argument, axis] : llvm::zip(block->getArguments(), axes))
    if (axis != NoAxis)
      held[argument] = {Held::BatchRows, NoHome, axis};

  for (Operation &op : block->without_terminator()) {
    if (isa<LoopOp, StartOp>(op))
      return decline(&op, "hides what it does with rows");
    Site &site = sites[&op];
    auto *carrier = llvm::find_if(op.getOpOperands(), [&](OpOperand &use) {
      return heldOf(use.get()).kind == Held::BatchRows;
    });
    if (carrier == op.getOpOperands().end())
      continue;
    std::optional<AxisMap> cut =
        cutByOperand(&op, carrier->getOperandNumber(), heldOf(carrier->get()).axis, rows);
    if (!cut)
      return decline(&op, "mixes rows");
    for (auto [operand, axis] : llvm::zip(op.getOperands(), cut->operands))
      if (heldOf(operand).kind == Held::BatchRows && heldOf(operand).axis != axis)
        return decline(&op, "pairs each row with every other");
    for (auto [result, axis] : llvm::zip(op.getResults(), cut->results)) {
      held[result] = {axis == NoAxis ? Held::Summand : Held::BatchRows, NoHome, axis};
      if (axis == NoAxis && isBackward(&op))
        fromBackward.insert(result);
    }
    site = {Site::Batch, NoHome, *cut};
  }
  return success();
}

LogicalResult Placement::checkPorts() const {
  ValueRange results = block->getTerminator()->getOperands();
  for (ValueRange ports : {ValueRange(block->getArguments()), results})
    for (Value port : ports)
      if (heldOf(port).axis > 0)
        return decline(entry, "takes or gives a tensor whose batch axis is not the first");
  for (auto [result, argument] : llvm::zip(results, replaced))
    if (argument && heldOf(result).axis != heldOf(block->getArgument(*argument)).axis)
      return decline(entry, "replaces an argument by a result that differs in its batch axis");
  return success();
}

void Placement::findEarlyOps() {
  for (Operation &op : llvm::reverse(block->without_terminator()))
    for (OpOperand &use : op.getOpOperands()) {
      bool readByRows = siteOf(&op).kind == Site::Batch && !isAddedTable(use) &&
                        heldOf(use.get()).kind != Held::BatchRows;
      if (Operation *source = use.get().getDefiningOp();
          source && (readByRows || early.contains(&op)))
        early.insert(source);
    }
}

//===--- What follows the sums over the batch ---===//

/// Such ops finish a gradient, for example by adding the two uses of a tied embedding.
bool Placement::isLinearInSums(Operation *op) const {
  auto isOpenSum = [&](Value value) {
    return heldOf(value).kind == Held::Summand && !acrossHomes.contains(value) && value.hasOneUse();
  };
  auto scales = [&](unsigned sum) {
    return isBackward(op) && isOpenSum(op->getOperand(sum)) &&
           typeOf(op->getOperand(sum)).getElementType().isF32() &&
           heldOf(op->getOperand(1 - sum)).kind == Held::Whole;
  };
  if (isa<MulOp, DivOp>(op))
    return scales(0) || (isa<MulOp>(op) && scales(1));
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!isInjective(op) && !isa<AddOp, SubOp, NegOp>(op) &&
      !(reduce && reduce.getKind() == Reduction::Sum))
    return false;
  return llvm::any_of(op->getOperands(), isOpenSum) &&
         llvm::all_of(op->getOperands(),
                      [&](Value value) { return isOpenSum(value) || splatValue(value) == 0.0; });
}

bool Placement::addsAcrossHomes(Operation *op) const {
  if (!isa<AddOp>(op) || sizeOf(op->getResult(0)) != 1)
    return false;
  auto isTerm = [&](Value term) {
    return acrossHomes.contains(term) || heldOf(term).kind == Held::Part;
  };
  int home = heldOf(op->getOperand(0)).home;
  return llvm::all_of(op->getOperands(), isTerm) &&
         (home == NoHome || home != heldOf(op->getOperand(1)).home);
}

/// Gives a finished gradient a home. Other sums, such as the loss, go to every rank.
void Placement::settle(Value value) {
  Held own = heldOf(value);
  if (own.kind != Held::Summand || own.home != NoHome || isEarly(value) ||
      acrossHomes.contains(value) || (sizeOf(value) == 1 && !fromBackward.contains(value)) ||
      !rules->enabled(OptimizerRule))
    return;
  held[value].home = static_cast<int>(homes.size());
  homes.push_back({value});
}

/// That of the operand that would be the dearest to move.
int Placement::homeFor(Operation *op) const {
  int best = NoHome;
  int64_t most = -1;
  bool several = false;
  for (Value operand : op->getOperands()) {
    int home = heldOf(operand).home;
    if (home == NoHome)
      continue;
    several |= best != NoHome && best != home;
    if (int64_t size = operand.getDefiningOp<BroadcastOp>() ? 0 : sizeOf(operand); size > most)
      std::tie(best, most) = std::pair(home, size);
  }
  // A small value that several gradients lead to is likely to serve them all.
  return several && most < FewestElementsByRows ? NoHome : best;
}

void Placement::place(Operation *op) {
  Site &site = sites[op];
  if (site.kind == Site::Batch)
    return;
  if (bool across = addsAcrossHomes(op); across || isLinearInSums(op)) {
    Value result = op->getResult(0);
    site.kind = Site::Linear;
    held[result] = {Held::Summand};
    if (across)
      acrossHomes.insert(result);
    else if (llvm::any_of(op->getOperands(), [&](Value v) { return fromBackward.contains(v); }))
      fromBackward.insert(result);
    return;
  }
  for (Value operand : op->getOperands())
    settle(operand);
  site.home = homeFor(op);
  if (site.home == NoHome)
    return;
  site.kind = Site::Home;
  homes[site.home].ops.push_back(op);
  for (Value result : op->getResults())
    held[result] = {Held::Part, site.home};
}

//===--- Rows or an owner ---===//

/// Follows the gradient's first axis through its home. Nothing changes unless all of it can be cut.
bool Placement::cutByRows(int home) {
  Value gradient = homes[home].gradient;
  if (sizeOf(gradient) < FewestElementsByRows || shapeOf(gradient)[0] < ranks)
    return false;
  int64_t rows = shapeOf(gradient)[0];
  llvm::DenseMap<Value, int64_t> axes{{gradient, 0}};
  auto canLeave = [&](Value value, int64_t axis) {
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      Site site = sites.lookup(user);
      if (axis == NoAxis)
        return site.kind == Site::Linear;
      return site.home == home || (axis == 0 && shapeOf(value)[0] == rows);
    });
  };
  SmallVector<AxisMap> cuts;
  for (Operation *op : homes[home].ops) {
    auto *carrier = llvm::find_if(op->getOpOperands(),
                                  [&](OpOperand &use) { return axes.contains(use.get()); });
    std::optional<AxisMap> cut =
        cutByOperand(op, carrier->getOperandNumber(), axes[carrier->get()], rows);
    if (!cut || isa<ScatterAddOp>(op))
      return false;
    for (auto [operand, axis] : llvm::zip(op->getOperands(), cut->operands))
      if (axes.lookup_or(operand, axis) != axis)
        return false;
    for (auto [result, axis] : llvm::zip(op->getResults(), cut->results)) {
      if (!canLeave(result, axis))
        return false;
      axes[result] = axis;
    }
    cuts.push_back(std::move(*cut));
  }
  for (auto [op, cut] : llvm::zip(homes[home].ops, cuts)) {
    for (auto [result, axis] : llvm::zip(op->getResults(), cut.results))
      held[result] = axis == NoAxis ? Held{Held::Summand} : Held{Held::Part, home, axis};
    sites[op].cut = cut;
  }
  homes[home].layout = {Layout::ByRows, rows};
  return true;
}

/// The largest first, each to the rank that has the least so far.
void Placement::chooseOwners() {
  SmallVector<Home *> whole;
  for (auto [index, home] : llvm::enumerate(homes))
    if (!cutByRows(static_cast<int>(index)))
      whole.push_back(&home);
  llvm::sort(whole, [](Home *a, Home *b) {
    return std::pair(-sizeOf(a->gradient), a) < std::pair(-sizeOf(b->gradient), b);
  });
  SmallVector<int64_t> loads(ranks);
  for (Home *home : whole) {
    auto *least = llvm::min_element(loads);
    *least += sizeOf(home->gradient);
    home->layout = {least - loads.begin()};
  }
  if (!homes.empty())
    rules->fired(entry, OptimizerRule,
                 llvm::formatv("{0} gradients are cut by rows, and {1} go whole to one rank",
                               homes.size() - whole.size(), whole.size()));
}

/// The one home that reads a value, and the axis that it cuts it along.
std::optional<std::pair<int, int64_t>> Placement::soleDemand(Value value) const {
  std::optional<std::pair<int, int64_t>> found;
  for (OpOperand &use : value.getUses()) {
    Site site = sites.lookup(use.getOwner());
    std::pair demand(
        site.home, site.cut.operands.empty() ? NoAxis : site.cut.operands[use.getOperandNumber()]);
    if (site.kind != Site::Home || (found && *found != demand))
      return std::nullopt;
    found = demand;
  }
  return found;
}

/// Moves an op that no gradient leads to, such as `beta * moment`, to the one home that reads it.
void Placement::adopt(Operation *op) {
  if (siteOf(op).kind != Site::Everywhere || op->getNumOperands() == 0 || op->getNumResults() != 1)
    return;
  auto demand = soleDemand(op->getResult(0));
  if (!demand)
    return;
  auto [home, axis] = *demand;
  std::optional<AxisMap> cut = AxisMap();
  if (Layout layout = layoutOf(home); layout.owner == Layout::ByRows)
    cut = axis == NoAxis ? std::nullopt : cutByResult(op->getResult(0), axis, layout.rows);
  if (!cut)
    return;
  sites[op] = {Site::Home, home, *cut};
  held[op->getResult(0)] = {Held::Part, home, axis};
}

/// State that only one home reads and replaces need not exist anywhere else.
void Placement::shardState() {
  for (auto [result, index] : llvm::zip(block->getTerminator()->getOperands(), replaced)) {
    int home = heldOf(result).home;
    if (!index || home == NoHome ||
        entry.getArgAttrOfType<StringAttr>(*index, attr::Role) != "state")
      continue;
    Value argument = block->getArgument(*index);
    int64_t axis = layoutOf(home).owner == Layout::ByRows ? 0 : NoAxis;
    if (argument.use_empty() || soleDemand(argument) == std::pair(home, axis))
      held[argument] = {Held::Part, home, axis};
  }
}

//===--- Queries ---===//

std::optional<Layout> Placement::layoutOfArgument(Value argument) const {
  Held own = heldOf(argument);
  return own.kind == Held::Whole ? std::nullopt : std::optional(layoutOf(own.home));
}

std::optional<Layout> Placement::layoutOfResult(unsigned index) const {
  if (replaced[index])
    return layoutOfArgument(block->getArgument(*replaced[index]));
  Held own = heldOf(block->getTerminator()->getOperand(index));
  if (own.kind != Held::BatchRows && own.home == NoHome)
    return std::nullopt;
  return layoutOf(own.home);
}

Form Placement::formOf(OpOperand &use) const {
  Held own = heldOf(use.get());
  Form local = own.kind == Held::Summand ? Form::Scattered : Form::AsHeld;
  if (use.getOwner() == block->getTerminator())
    return layoutOfResult(use.getOperandNumber()) ? local : Form::Whole;
  const Site &site = siteOf(use.getOwner());
  if (site.kind == Site::Linear || (site.kind == Site::Batch && isAddedTable(use))) {
    if (own.kind == Held::Summand)
      return Form::AsHeld;
    return isa<MulOp, DivOp>(use.getOwner()) ? Form::Whole : Form::Summand;
  }
  if (own.kind == Held::BatchRows || (site.kind == Site::Home && site.home == own.home))
    return local;
  return Form::Whole;
}

std::optional<Exchange> Placement::exchangeFor(OpOperand &use) const {
  Form form = formOf(use);
  Held own = heldOf(use.get());
  if (form == Form::Scattered)
    return Exchange::ReduceScatter;
  // What one rank owns is a summand as it is, with zeros on the others.
  if (form == Form::AsHeld || own.kind == Held::Whole ||
      (form == Form::Summand && own.axis == NoAxis))
    return std::nullopt;
  return own.kind == Held::Summand ? Exchange::AllReduce : Exchange::AllGather;
}

} // namespace nc::shard
