// Any grouping is correct, since a kernel can compute any element of any of its values from its
// arguments. These rules only judge cost: how often an element is computed, and how long tensors
// stay alive. Ops are visited from last to first, and an op only ever moves down to its first user,
// so no cycle can form.
#include "passes/kernels/Groups.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/kernels/Peaks.h"

#include <deque>

using namespace mlir;

namespace nc {

/// A slice of an argument is only another address. Passing that address, rather than building the
/// offset into the kernel, lets layers that read different slices share their code.
static bool isAddress(Operation *op) {
  if (!isa<SliceOp>(op) || !isAlias(op))
    return false;
  Operation *source = storageOf(op->getResult(0)).first.getDefiningOp();
  return !source || isa<LoopOp, LaunchOp, WaitOp>(source);
}

bool isFree(Operation *op) {
  // For the same reason the stream of random numbers is an argument.
  if (isa<ConstantOp>(op))
    return splatValue(op->getResult(0)) &&
           (rankOf(op->getResult(0)) > 0 || llvm::none_of(op->getUsers(), llvm::IsaPred<RandomOp>));
  if (isa<ConvertOp>(op))
    return widenedBy(op->getResult(0)) != nullptr;
  return costOf(op) == Cost::Free && !isAddress(op);
}

namespace {

/// Kernels this small cost only their launch, whatever they recompute.
constexpr int64_t Tiny = 256;
/// A row that is read twice should still be in the core's cache.
constexpr int64_t LongestRow = 1 << 17;
constexpr size_t MostOps = 160;
constexpr unsigned MostReductions = 6;
/// A kernel builds an op once for each position at which it needs the result. These limits keep its
/// code within a multiple of its ops, and so the time to compile linear in the graph.
constexpr size_t MostPositions = 8;
constexpr unsigned MostViewsInARow = 32;
/// A matmul that uses each element of an operand more often than this copies it several times.
constexpr int64_t MostPrologueUses = 512;
/// Anchors that an op may move past while it keeps its operands alive.
constexpr unsigned FarthestMove = 4;

/// How a kernel's results reach the elements of a value, from best to worst.
enum class Access : uint8_t {
  /// Element i for element i.
  Same,
  /// From the same row.
  InRow,
  /// From anywhere, but about once.
  Moved,
  /// Over and over.
  Repeated
};

Access accessOf(Operation *user, unsigned operand) {
  Value input = user->getOperand(operand);
  auto along = [&](int64_t axis) {
    return axis + 1 == rankOf(input) && axis > 0 ? Access::InRow : Access::Moved;
  };
  if (user->hasTrait<Pointwise>() || isLargestMagnitude(user))
    return Access::Same;
  return llvm::TypeSwitch<Operation *, Access>(user)
      .Case<ReshapeOp, PartialSumOp>([](auto) { return Access::Same; })
      .Case<SliceOp, PadOp, ConcatOp>([&](auto op) { return along(op.getAxis()); })
      .Case([](TransposeOp) { return Access::Moved; })
      .Case<DynamicSliceOp, UpdateOp>(
          [&](auto) { return rankOf(input) ? Access::Moved : Access::Repeated; })
      .Case([&](GatherOp) { return operand == 1 ? Access::InRow : Access::Repeated; })
      .Case([&](BroadcastOp op) {
        int64_t run = sizeOf(op) / sizeOf(input);
        if (run == 1)
          return Access::Same;
        return repeatsTrailing(op) && sizeOf(input) > 1 && run <= LongestRow ? Access::InRow
                                                                             : Access::Repeated;
      })
      .Case([](ReduceOp op) { return reducesTrailing(op) ? Access::InRow : Access::Moved; })
      .Default(Access::Repeated);
}

/// Names the position at which `user` reads an operand, if it is itself computed at `position`.
/// Equal views give equal names, as they give equal indices in the kernel's code.
size_t positionRead(Operation *user, unsigned operand, size_t position, Access access) {
  if (accessOf(user, operand) == Access::Same)
    return position;
  // All positions in a row read the same element of what is spread over it.
  if (isa<BroadcastOp>(user) && access <= Access::InRow)
    position = 0;
  if (!isFree(user) && !isa<ConcatOp>(user))
    return llvm::hash_combine(position, user, operand);
  return llvm::hash_combine(position, user->getName(), user->hashProperties(), operand,
                            user->getOperand(operand).getType(), user->getResult(0).getType());
}

bool isCostly(Operation *op) { return costOf(op) == Cost::Expensive; }

int64_t workOf(Operation *op) {
  return sizeOf(isa<ReduceOp, PartialSumOp>(op) ? op->getOperand(0) : op->getResult(0));
}

/// The attention whose result `op` rounds to bf16 at once, and for all users, or null.
Operation *attentionRoundedBy(Operation *op) {
  if (!isa<ConvertOp>(op) || !typeOf(op->getResult(0)).getElementType().isBF16() ||
      !op->getOperand(0).hasOneUse())
    return nullptr;
  Operation *before = op;
  while (isa_and_nonnull<ConvertOp>(before) &&
         (before == op || isFree(before) ||
          before->getOperand(0).getDefiningOp() == op->getOperand(0).getDefiningOp()))
    before = before->getPrevNode();
  bool isHeads = rankOf(op->getResult(0)) == 4;
  return isHeads && before == op->getOperand(0).getDefiningOp() &&
                 isa_and_nonnull<AttentionOp, AttentionGradOp>(before)
             ? before
             : nullptr;
}

/// The matmul whose result `op` rounds to bf16 for all users, after any scales, or null.
MatmulOp productRoundedBy(Operation *op) {
  if (!isa<ConvertOp>(op) || !typeOf(op->getResult(0)).getElementType().isBF16())
    return nullptr;
  Value value = op->getOperand(0);
  while (value && value.hasOneUse() && isa_and_nonnull<MulOp, ReshapeOp>(value.getDefiningOp()))
    value = mainOperandOf(value.getDefiningOp());
  return value && value.hasOneUse() ? value.getDefiningOp<MatmulOp>() : nullptr;
}

class Grouper {
public:
  Grouper(Block &block, const Rules &rules, bool prologues, bool extras)
      : block(block), rules(rules), prologues(prologues && rules.enabled("fuse-prologue")),
        extras(extras) {}

  std::vector<Group> run() {
    readFromMemory(block.getTerminator(), 0);
    for (Operation &op : llvm::reverse(block.without_terminator()))
      visit(&op);
    std::vector<Group> result;
    for (Forming &forming : llvm::reverse(groups)) {
      std::ranges::reverse(forming.group.ops);
      result.push_back(std::move(forming.group));
    }
    return result;
  }

private:
  struct Forming {
    Group group;
    /// Steps and anchors after this one.
    unsigned step = 0;
    unsigned anchorsAfter = 0;
    unsigned reductions = 0;
    unsigned parts = 0;
    int64_t work = 0;
    int64_t largestStored = 0;
    /// Whether all stored values have the size `work` and nothing is summed, as an epilogue needs.
    bool plain = true;
    /// Whether it can store nothing more.
    bool closed = false;
    PartialSumOp sum;
    llvm::SmallDenseSet<Value, 8> reads;
  };

  /// How the ops of the step that reads a value first reach it, and whether later steps read it.
  struct Readers {
    std::optional<unsigned> step;
    /// Null if that step is a loop or the terminator.
    Forming *group = nullptr;
    Access access = Access::Same;
    /// One bit for the loop over the results, and one for each reduction that needs the value.
    unsigned loops = 0;
    bool byAnchor = false;
    bool later = false;
    /// Whether a loop or the terminator needs it in memory.
    bool inMemory = false;
    unsigned paths = 0;
    /// Where the kernel needs the value, up to one more than it may; 0 is a result's own position.
    SmallVector<size_t, 2> positions;
    /// The free ops between the value and its reader.
    unsigned views = 0;

    void addPosition(size_t position) {
      if (positions.size() <= MostPositions && !llvm::is_contained(positions, position))
        positions.push_back(position);
    }

    void add(const Readers &other) {
      if (!other.step)
        return;
      bool memory = inMemory || other.inMemory;
      unsigned longest = std::max(views, other.views);
      if (!step || *other.step > *step) {
        bool more = step.has_value();
        *this = other;
        later |= more;
      } else if (*other.step < *step) {
        later = true;
      } else {
        access = std::max(access, other.access);
        loops |= other.loops;
        byAnchor |= other.byAnchor;
        later |= other.later;
        paths = std::min(paths + other.paths, 16U);
        for (size_t position : other.positions)
          addPosition(position);
      }
      views = longest;
      inMemory = memory;
    }
  };

  /// What `user`, once placed, means for whatever computes its operands.
  void read(Operation *user, const Readers &through) {
    for (OpOperand &use : user->getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      if (!source || source->getBlock() != &block)
        continue;
      Readers own = through;
      own.access = std::max(own.access, accessOf(user, use.getOperandNumber()));
      for (size_t &position : own.positions)
        position = positionRead(user, use.getOperandNumber(), position, own.access);
      readers[source].add(own);
    }
  }

  void readFromMemory(Operation *user, unsigned step) {
    user->walk([&](Operation *nested) { read(nested, {.step = step, .inMemory = true}); });
  }

  void visit(Operation *op) {
    Readers found = readers.lookup(op);
    if (isa<StartOp, WaitOp>(op))
      return readFromMemory(op, ++steps);
    if (!found.step)
      return;
    // Each kernel gets a copy of the views that it reads through, so long chains are cut.
    found.inMemory |= isa<SliceOp, PadOp, TransposeOp>(op) &&
                      (found.views >= MostViewsInARow || found.positions.size() > MostPositions);
    if (isFree(op) && !found.inMemory) {
      ++found.views;
      read(op, found);
    } else if (Operation *attention = extras ? attentionRoundedBy(op) : nullptr) {
      roundings[attention].push_back(op);
      readers[attention].add(found);
    } else if (isa<LoopOp, LaunchOp>(op)) {
      anchors += FarthestMove;
      readFromMemory(op, ++steps);
    } else if (isa<ReshapeOp, TableOp>(op) || isAddress(op) ||
               (isa<ConstantOp>(op) && (!isFree(op) || workOf(op) <= Tiny))) {
      read(op, found);
      if (Operation *source = op->getNumOperands() ? op->getOperand(0).getDefiningOp() : nullptr)
        readers[source].inMemory = true;
    } else {
      place(op, found);
    }
  }

  void place(Operation *op, Readers found) {
    bool stored = found.later || found.inMemory;
    StringRef rule = isa<MatmulOp>(op) ? "fuse-epilogue" : "fuse-map";
    Forming *target = nullptr;
    bool prologue = prologues && found.byAnchor && !stored && suitsPrologue(op, *found.group);
    if (prologue) {
      target = found.group;
      rules.fired(op, "fuse-prologue",
                  op->getName().getStringRef() + " is computed as the matmul reads it");
    } else if (found.group && rules.enabled(rule) && (isa<MatmulOp>(op) || !isAnchor(op))) {
      StringRef why = whyNot(op, *found.group, found, stored);
      if (why.empty())
        target = found.group;
      report(op, rule, why, found);
    }
    if (!prologue)
      reportPrologue(op, found, stored);
    if (!target) {
      unsigned firstReader = *found.step;
      found = {.loops = 1, .paths = 1};
      stored = true;
      target = findSibling(op, firstReader);
    }
    if (!target) {
      target = &groups.emplace_back();
      target->step = ++steps;
      target->anchorsAfter = anchors;
      target->work = workOf(op);
    }
    target->group.ops.append(roundings.lookup(op));
    join(op, *target, stored);
    found.step = target->step;
    found.group = target;
    found.byAnchor = prologue || isAnchor(op);
    found.later = found.inMemory = false;
    found.loops |= stored ? 1 : 0;
    found.paths = std::max(found.paths, 1U);
    found.views = 0;
    if (stored)
      found.addPosition(0);
    if (isa<ReduceOp>(op) && !isLargestMagnitude(op))
      found.loops = 1U << std::min(target->reductions, 31U);
    if (found.access <= Access::InRow)
      found.paths = 1;
    read(op, found);
  }

  void join(Operation *op, Forming &target, bool stored) {
    target.group.ops.push_back(op);
    if (isAnchor(op)) {
      target.group.anchor = op;
      ++anchors;
    }
    if (isLargestMagnitude(op)) {
      target.closed = !extras;
      target.plain = extras;
      return;
    }
    if (stored)
      target.largestStored = std::max(target.largestStored, sizeOf(op->getResult(0)));
    target.reductions += isa<ReduceOp>(op) ? 1 : 0;
    target.parts += isa<ConcatOp>(op) ? op->getNumOperands() : 0;
    if (auto sum = dyn_cast<PartialSumOp>(op))
      target.sum = sum;
    if (isa<ReduceOp, PartialSumOp>(op) || (stored && workOf(op) != target.work))
      target.plain = false;
    target.work = std::max(target.work, workOf(op));
    for (Value operand : op->getOperands())
      if (sizeOf(operand) == workOf(op) && !splatValue(operand))
        target.reads.insert(stripReshapes(operand));
  }

  /// Whether `op` is a cheap function of one tensor that is in memory anyway.
  bool suitsPrologue(Operation *op, const Forming &target) const {
    auto matmul = dyn_cast<MatmulOp>(target.group.anchor);
    if (!matmul || workOf(op) <= Tiny || isGram(matmul) ||
        flopsOf(matmul) > 2 * MostPrologueUses * workOf(op))
      return false;
    Value source = mainOperandOf(op);
    for (unsigned depth = 0; source && depth < 4; ++depth) {
      Operation *maker = source.getDefiningOp();
      if (!maker || maker->getBlock() != &block || isBackward(maker) != isBackward(op))
        return true;
      if (Readers others = readers.lookup(maker); others.step && !isFree(maker))
        return *others.step != target.step;
      source = mainOperandOf(maker);
    }
    return false;
  }

  /// Empty if `op` may join the group that reads it first.
  StringRef whyNot(Operation *op, const Forming &target, const Readers &found, bool stored) const {
    if (found.byAnchor)
      return "its user reads each element many times";
    if (isSearchedForPeak(op->getResult(0)))
      return "it is compared with its maximum, which needs the very same bits";
    if (isa<PartialSumOp>(op))
      return "the partial sums must be complete first";
    if (isLargestMagnitude(op))
      return "the maximum must be complete first";
    if (target.closed && stored)
      return "one thread would compute all of it, on the way to its maximum";
    if (extras && target.group.ops.size() == 1 &&
        transposedFp8(target.group.ops[0]->getResult(0)) == op->getResult(0))
      return "";
    if (target.group.ops.size() >= MostOps || found.views >= MostViewsInARow ||
        (isa<ReduceOp>(op) && target.reductions >= MostReductions) ||
        (isa<ConcatOp>(op) && target.parts + op->getNumOperands() >= 2 * MostParts))
      return "the kernel is full";
    if (found.positions.size() > MostPositions)
      return "it would be computed at many positions for each result";
    if (!isAnchor(op) && !target.group.anchor && std::max(workOf(op), target.work) <= Tiny &&
        (found.access != Access::Repeated || !isa<ReduceOp>(op)) && found.paths < 16)
      return "";
    if (found.access == Access::Repeated)
      return "each element would be computed many times";
    if (found.access == Access::Moved && (stored || found.paths > 1))
      return "its elements are needed in two different orders";
    if (anchors - target.anchorsAfter > FarthestMove && keepsMoreAlive(op))
      return "its operands would stay in memory until then";
    if (MatmulOp product = extras ? productRoundedBy(op) : nullptr;
        product && !whyNot(product, target, found, false).empty())
      return "its matmul stays apart, and stores half as much with it";
    if (isa<MatmulOp>(op)) {
      if (target.group.anchor)
        return "the kernel already has an anchor";
      if (found.access != Access::Same || !target.plain || workOf(op) != target.work)
        return "its user sums or moves elements, and a tile holds no whole row";
      return "";
    }
    if (target.group.anchor && (isa<ReduceOp>(op) || (stored && (found.access != Access::Same ||
                                                                 workOf(op) != target.work))))
      return "it does not fit the tiles of the kernel's matmul";
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      if (!reducesTrailing(reduce) && found.access != Access::Same)
        return "its columns would be summed many times";
      if (extras && workOf(op) > Tiny && sizeOf(reduce) > target.largestStored)
        return "its results are summed again, which would leave its rows to a few threads";
      if (sizeOf(reduce) == 1 && target.reductions > 0)
        return "kernels with one sum each can share their code";
    }
    if (isCostly(op) && llvm::popcount(found.loops | (stored ? 1 : 0)) > 2 &&
        workOf(op) == target.work)
      return "it would be computed in three loops over the row";
    return "";
  }

  /// Whether waiting with `op` holds more memory than computing it now.
  static bool keepsMoreAlive(Operation *op) {
    int64_t held = 0;
    for (Value operand : op->getOperands()) {
      while (operand.getDefiningOp() && isFree(operand.getDefiningOp()) &&
             operand.getDefiningOp()->getNumOperands() == 1)
        operand = operand.getDefiningOp()->getOperand(0);
      if (operand.getDefiningOp() && !splatValue(operand))
        held += sizeOf(operand);
    }
    return isAnchor(op) || (held > Tiny && 2 * held > 3 * sizeOf(op->getResult(0)));
  }

  /// A kernel that runs soon, before `firstReader`, and walks one of the op's operands anyway.
  Forming *findSibling(Operation *op, unsigned firstReader) {
    auto sum = dyn_cast<PartialSumOp>(op);
    if (!rules.enabled("fuse-sibling") || !(op->hasTrait<Pointwise>() || sum))
      return nullptr;
    bool missed = false;
    for (Forming &other : llvm::reverse(groups)) {
      if (other.step <= firstReader || other.step + 3 <= steps)
        break;
      missed |= rules.wantsRemarks() && other.group.anchor && sharesRead(op, other, 1);
      if (other.group.anchor || other.closed || other.group.ops.size() >= MostOps)
        continue;
      if (!sum && other.step == steps && sharesRowSum(op, other, 3)) {
        rules.fired(op, "fuse-sibling", "shares the sums of its rows with another kernel");
        return &other;
      }
      if (other.work != workOf(op) || workOf(op) <= Tiny)
        continue;
      if (sum && other.sum && other.sum.getType() != sum.getType())
        continue;
      if (sharesRead(op, other, 2)) {
        rules.fired(op, "fuse-sibling", "shares a loop with a kernel that reads the same tensor");
        return &other;
      }
    }
    if (missed && workOf(op) > Tiny)
      rules.declined(op, "fuse-sibling", "the kernel that reads the same tensor has an anchor");
    return nullptr;
  }

  /// Whether `op` has one element for each row, from a sum of rows that `other` reads first.
  bool sharesRowSum(Operation *op, const Forming &other, unsigned depth) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      Operation *source = operand.getDefiningOp();
      if (auto reduce = dyn_cast_or_null<ReduceOp>(source)) {
        Readers first = readers.lookup(reduce);
        return first.group == &other && first.access == Access::InRow && reducesTrailing(reduce) &&
               workOf(reduce) == other.work && other.work > Tiny;
      }
      return depth > 1 && source && source->hasTrait<Pointwise>() &&
             sharesRowSum(source, other, depth - 1);
    });
  }

  static bool sharesRead(Operation *op, const Forming &other, unsigned depth) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      Value value = stripReshapes(operand);
      Operation *source = value.getDefiningOp();
      return other.reads.contains(value) || (depth > 1 && source && source->hasTrait<Pointwise>() &&
                                             sharesRead(source, other, depth - 1));
    });
  }

  void reportPrologue(Operation *op, const Readers &found, bool stored) const {
    if (prologues && found.byAnchor && !stored && isa<MatmulOp>(found.group->group.anchor) &&
        op->hasTrait<Pointwise>() && workOf(op) > Tiny)
      rules.declined(op, "fuse-prologue",
                     op->getName().getStringRef() +
                         " stays apart: the matmul would do more work than a store and a load");
  }

  void report(Operation *op, StringRef rule, StringRef why, const Readers &found) const {
    // Nobody wonders why a scalar is a kernel of its own, or why a matmul's input is in memory.
    if (!rules.wantsRemarks() || workOf(op) <= Tiny || found.byAnchor || isa<PartialSumOp>(op))
      return;
    StringRef name = op->getName().getStringRef();
    if (!why.empty())
      rules.declined(op, rule, name + " stays apart: " + why);
    else if (isa<MatmulOp, ReduceOp>(op) || isCostly(op))
      rules.fired(op, rule, name + " shares a kernel with its user");
  }

  Block &block;
  const Rules &rules;
  bool prologues, extras;
  std::deque<Forming> groups;
  llvm::DenseMap<Operation *, Readers> readers;
  llvm::DenseMap<Operation *, SmallVector<Operation *, 3>> roundings;
  unsigned steps = 0;
  unsigned anchors = 0;
};

} // namespace

bool isReadInRows(Value value) {
  llvm::SmallSetVector<Value, 32> reached;
  reached.insert(value);
  for (unsigned next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses()) {
      if (use.getOwner()->hasTrait<OpTrait::IsTerminator>())
        continue;
      if (accessOf(use.getOwner(), use.getOperandNumber()) > Access::InRow)
        return false;
      reached.insert(use.getOwner()->getResult(0));
    }
  return true;
}

std::vector<Group> groupOps(Block &block, const Rules &rules, bool prologues, bool extras) {
  return Grouper(block, rules, prologues, extras).run();
}

} // namespace nc
