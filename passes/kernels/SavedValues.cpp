#include "passes/kernels/SavedValues.h"

#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"
#include "passes/kernels/ComparedWithMax.h"
#include "passes/kernels/FusionRules.h"

#include <numeric>

using namespace mlir;

namespace nc {

bool isBackwardStep(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  return loop ? llvm::any_of(llvm::make_pointer_range(loop.getBody().front()), isBackwardStep)
              : isBackward(op);
}

/// Whether `op` only shows the memory of its operand.
static bool showsOperand(Operation *op) { return op->getNumOperands() == 1 && isFree(op); }

static bool canRunAgain(Operation *op) {
  return !isBackward(op) && costOf(op) != Cost::Free && !isa<LoopOp, LaunchOp, TableOp>(op);
}

SavedValues::SavedValues(Block &block) {
  findPass(block);
  findItems(block);
  liveBefore = savedBefore = flopsBefore = std::vector<int64_t>(pass.size() + 1);
  for (const Item &item : items) {
    if (item.pinned)
      continue;
    liveBefore[item.position + 1] += bytesOf(item.value);
    if (item.lastForwardUse < std::ssize(pass))
      liveBefore[item.lastForwardUse + 1] -= bytesOf(item.value);
    savedBefore[item.position + 1] += item.saved ? bytesOf(item.value) : 0;
  }
  for (auto [position, op] : llvm::enumerate(pass))
    flopsBefore[position + 1] = flopsOf(op);
  for (std::vector<int64_t> *sums : {&liveBefore, &savedBefore, &flopsBefore})
    std::partial_sum(sums->begin(), sums->end(), sums->begin());
}

void SavedValues::findLayers() {
  // Many cuts keep much, and few leave large layers.
  int64_t best = savedBytes();
  for (int64_t bytes = best; bytes > savedBytes() / 1024; bytes = bytes * 4 / 5) {
    Cuts trial = cutEvery(bytes);
    if (int64_t peak = peakWith(trial); peak < best) {
      best = peak;
      cuts = std::move(trial);
    }
  }
  findCosts();
  rankUnits();
}

void SavedValues::findPass(Block &block) {
  llvm::DenseSet<Operation *> needed;
  for (Operation &op : llvm::reverse(block.without_terminator())) {
    if (isa<StartOp, WaitOp>(op) || !(needed.contains(&op) || isBackwardStep(&op)))
      continue;
    pass.push_back(&op);
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        needed.insert(operand.getDefiningOp());
    });
  }
  std::ranges::reverse(pass);
}

void SavedValues::findItems(Block &block) {
  int64_t position = -1;
  for (Operation &op : block) {
    bool inPass = position + 1 < std::ssize(pass) && pass[position + 1] == &op;
    position += inPass;
    if (showsOperand(&op) && !isBackward(&op)) {
      if (auto found = itemOf.find(op.getOperand(0)); found != itemOf.end())
        itemOf.try_emplace(op.getResult(0), size_t{found->second});
      continue;
    }
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands()) {
        auto found = itemOf.find(operand);
        if (found == itemOf.end())
          continue;
        Item &item = items[found->second];
        if (isa<LoopOp>(op) || (item.saved && !isBackward(&op)))
          item.pinned = true;
        else if (isBackward(&op))
          item.saved = true;
        else if (inPass)
          item.lastForwardUse = position;
      }
    });
    if (!inPass || !canRunAgain(&op))
      continue;
    for (Value result : op.getResults()) {
      itemOf[result] = items.size();
      // A copy may round differently, and must not come to other winners than the forward pass.
      items.push_back({.value = result,
                       .position = position,
                       .lastForwardUse = position,
                       .pinned = isa<TopkOp>(op) || isComparedWithMax(result)});
    }
  }
}

/// Cuts before the returned positions, so that each layer saves from half of `bytes` to all of it.
SavedValues::Cuts SavedValues::cutEvery(int64_t bytes) const {
  // Of equally narrow places, the one straight after the last product leaves the least to repeat.
  auto rank = [&](int64_t place) { return std::pair(liveBefore[place], -flopsBefore[place]); };
  Cuts found;
  for (int64_t start = 0; savedBytes() - savedBefore[start] > bytes;) {
    auto savedUpTo = [&](int64_t place) { return savedBefore[place] - savedBefore[start]; };
    int64_t best = start + 1;
    while (2 * savedUpTo(best) < bytes)
      ++best;
    for (int64_t place = best; savedUpTo(place) <= bytes; ++place)
      if (rank(place) < rank(best))
        best = place;
    found.push_back(start = best);
  }
  return found;
}

bool SavedValues::crosses(const Item &item, const Cuts &cuts) {
  const int64_t *next = llvm::upper_bound(cuts, item.position);
  return next != cuts.end() && *next <= item.lastForwardUse;
}

/// The most bytes at once, if nothing is kept but what crosses the cuts.
int64_t SavedValues::peakWith(const Cuts &cuts) const {
  int64_t peak = 0, kept = 0, layer = 0;
  const int64_t *end = cuts.begin();
  for (const Item &item : items) {
    for (; end != cuts.end() && *end <= item.position; ++end)
      layer = 0;
    if (!item.pinned && crosses(item, cuts))
      kept += bytesOf(item.value);
    else if (!item.pinned && item.saved)
      layer += bytesOf(item.value);
    peak = std::max(peak, kept + layer);
  }
  return peak;
}

/// The last layer is needed at once.
bool SavedValues::mayDrop(const Item &item) const {
  return !item.pinned && !cuts.empty() && item.position < cuts.back() && !crosses(item, cuts);
}

/// A value that is never saved passes its cost on, in equal shares to those that read it.
void SavedValues::findCosts() {
  // The FLOPs of a matmul in the time of one element of any other op.
  constexpr double FlopsPerElement = 16;
  auto forSources = [&](Operation *op, llvm::function_ref<void(size_t)> visit) {
    for (Value operand : op->getOperands())
      if (auto found = itemOf.find(operand); found != itemOf.end())
        visit(found->second);
  };
  std::vector<int> readers(items.size());
  for (const Item &item : items)
    forSources(item.value.getDefiningOp(), [&](size_t source) { ++readers[source]; });
  for (Item &item : items) {
    Operation *op = item.value.getDefiningOp();
    item.cost = static_cast<double>(flopsOf(op)) / op->getNumResults() +
                FlopsPerElement * static_cast<double>(fusion::workOf(op));
    forSources(op, [&](size_t source) {
      if (!items[source].saved && mayDrop(items[source]))
        item.cost += items[source].cost / readers[source];
    });
  }
}

void SavedValues::rankUnits() {
  llvm::DenseMap<Operation *, size_t> unitOf;
  for (auto [index, item] : llvm::enumerate(items)) {
    if (!item.saved || !mayDrop(item))
      continue;
    // A GPU keeps attention's result as bf16.
    Operation *maker = item.value.getDefiningOp();
    if (Operation *source = isa<ConvertOp>(maker) ? maker->getOperand(0).getDefiningOp() : nullptr;
        source && source->getNumResults() > 1)
      maker = source;
    auto [entry, fresh] = unitOf.try_emplace(maker, units.size());
    Unit &unit = fresh ? units.emplace_back() : units[entry->second];
    unit.items.push_back(index);
    unit.bytes += bytesOf(item.value);
    unit.cost += item.cost;
  }
  // Of equals, a later one is kept for less long.
  auto worth = [](const Unit &unit) {
    return std::pair(unit.cost / static_cast<double>(unit.bytes), unit.items.front());
  };
  llvm::sort(units, [&](const Unit &a, const Unit &b) { return worth(a) > worth(b); });
}

SavedValues::Choice SavedValues::choose(int64_t room) const {
  llvm::BitVector kept(items.size());
  for (const Unit &unit : units) {
    if (unit.bytes > room)
      continue;
    room -= unit.bytes;
    for (size_t index : unit.items)
      kept.set(index);
  }
  Choice choice;
  for (auto [index, item] : llvm::enumerate(items)) {
    if (kept[index] || !mayDrop(item))
      continue;
    choice.dropped.insert(item.value);
    if (item.saved)
      choice.saved.push_back(item.value);
  }
  return choice;
}

/// Moves the backward ops that wait for no gradient, such as a norm's scale, down to their first
/// user. A rank runs them early, during an exchange, and they would call for all layers at once.
static void sinkEarlyOps(Block &block) {
  llvm::DenseMap<Operation *, int64_t> position;
  llvm::DenseSet<Operation *> waiting;
  SmallVector<Operation *> early;
  for (Operation &op : block) {
    position.try_emplace(&op, position.size());
    if (!isBackwardStep(&op))
      continue;
    auto waits = [&](Value operand) { return waiting.contains(operand.getDefiningOp()); };
    if (isAnchor(&op) || isa<LoopOp>(op) || llvm::any_of(op.getOperands(), waits))
      waiting.insert(&op);
    else
      early.push_back(&op);
  }
  for (Operation *op : llvm::reverse(early)) {
    Operation *first = block.getTerminator();
    for (Operation *user : op->getUsers())
      if (Operation *step = block.findAncestorOpInBlock(*user); position[step] < position[first])
        first = step;
    if (isBackwardStep(first))
      position[op] = position[first];
  }
  reorder(block, position);
}

void computeAgain(Block &block, const llvm::DenseSet<Value> &dropped) {
  if (dropped.empty())
    return;
  sinkEarlyOps(block);
  // The dropped values and their views, by their place in the block.
  llvm::DenseMap<Value, size_t> stale;
  IRMapping copies;
  for (Operation &op : block) {
    if (!isBackward(&op)) {
      for (Value result : op.getResults())
        if (dropped.contains(result) || (showsOperand(&op) && stale.contains(op.getOperand(0))))
          stale.try_emplace(result, stale.size());
      continue;
    }
    SmallVector<std::pair<size_t, Operation *>> missing;
    llvm::SmallPtrSet<Operation *, 8> seen;
    auto require = [&](Operation *user) {
      for (Value operand : user->getOperands())
        if (stale.contains(operand) && !copies.contains(operand) &&
            seen.insert(operand.getDefiningOp()).second)
          missing.emplace_back(stale.at(operand), operand.getDefiningOp());
    };
    require(&op);
    for (size_t next = 0; next < missing.size(); ++next)
      require(missing[next].second);
    llvm::sort(missing, llvm::less_first());
    OpBuilder builder(&op);
    for (Operation *original : llvm::make_second_range(missing))
      builder.clone(*original, copies)->setDiscardableAttr(attr::Backward, builder.getUnitAttr());
    for (OpOperand &use : op.getOpOperands())
      if (stale.contains(use.get()))
        use.set(copies.lookup(use.get()));
  }
}

} // namespace nc
