// Any grouping is correct, since a kernel can compute any element of any of its values from its
// arguments. These rules only judge cost: how often an element is computed, and how long tensors
// stay alive. The table at the end of the file lists them.
#include "passes/kernels/FusionRules.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/kernels/ComparedWithMax.h"
#include "passes/kernels/HeadPrologues.h"

using namespace mlir;

namespace nc::fusion {
namespace {

constexpr size_t MostOps = 160;
constexpr unsigned MostReductions = 6;
/// A matmul that uses each element of an operand more often than this copies it several times.
constexpr int64_t MostPrologueUses = 512;
/// Elements that are worth sharing among a CPU's threads.
constexpr int64_t SharedWork = 1 << 16;

/// The kernel to join and what the op then does, or none and why. No text means no remark.
struct Verdict {
  Kernel *kernel = nullptr;
  StringRef text;
};

/// An op, and the kernel that reads it first.
struct Pair : Candidate {
  explicit Pair(const Candidate &candidate)
      : Candidate(candidate), kernel(*readers.kernel), work(workOf(op)) {}

  const Kernel &kernel;
  int64_t work;
};

/// The first clause that holds settles a pair. One without a reason accepts it.
struct Clause {
  bool (*holds)(const Pair &);
  StringRef whyNot;
};
constexpr StringRef Accept;

/// Empty if a clause accepts the pair, or none holds.
template <typename... Tables> StringRef whyNot(const Pair &pair, const Tables &...tables) {
  for (ArrayRef<Clause> table : {ArrayRef<Clause>(tables)...})
    for (const Clause &clause : table)
      if (clause.holds(pair))
        return clause.whyNot;
  return Accept;
}

//===--- fuse-prologue: a matmul computes an operand as it reads it ---===//

bool feedsGram(const Pair &p) { return isGram(cast<MatmulOp>(p.kernel.anchor)); }

bool isReusedOften(const Pair &p) {
  return flopsOf(p.kernel.anchor) > 2 * MostPrologueUses * p.work;
}

bool isNotCheap(const Pair &p) { return !mainOperandOf(p.op); }

/// Whether no tensor shortly before the op is in memory anyway.
bool needsItsOwnSource(const Pair &p) {
  Value source = mainOperandOf(p.op);
  for (unsigned depth = 0; source && depth < 4; ++depth) {
    Operation *maker = source.getDefiningOp();
    if (!maker || maker->getBlock() != p.op->getBlock() || isBackward(maker) != isBackward(p.op))
      return false;
    if (Readers others = p.state.readers.lookup(maker); others.step && !isFree(maker))
      return *others.step == p.kernel.step;
    source = mainOperandOf(maker);
  }
  return true;
}

constexpr Clause PrologueClauses[] = {
    {feedsGram, "a Gram matrix reads it as both operands"},
    {isReusedOften, "the matmul would compute each element several times"},
    {isNotCheap, "it is not a cheap function of one tensor"},
    {needsItsOwnSource, "its operand would be stored in its place"},
};

Verdict fusePrologue(const Candidate &c) {
  if (!c.state.options.prologues || !c.readers.byAnchor || c.stored ||
      !isa<MatmulOp>(c.readers.kernel->anchor) || workOf(c.op) <= Tiny)
    return {};
  StringRef why = whyNot(Pair(c), PrologueClauses);
  if (why.empty())
    return {c.readers.kernel, "is computed as the matmul reads it"};
  return {nullptr, isPointwise(c.op) ? why : ""};
}

//===--- fuse-qk-prologue: attention computes q and k as it reads them ---===//

Verdict fuseHeadPrologue(const Candidate &c) {
  bool joins = c.op->removeDiscardableAttr(HeadPrologue) && c.readers.byAnchor && !c.stored;
  return {joins ? c.readers.kernel : nullptr};
}

//===--- What fuse-epilogue and fuse-map both ask ---===//

bool feedsAnchor(const Pair &p) { return p.readers.byAnchor; }
bool needsSameBits(const Pair &p) { return isComparedWithMax(p.op->getResult(0)); }
bool isPartialSum(const Pair &p) { return isa<PartialSumOp>(p.op); }
bool isAmax(const Pair &p) { return isLargestMagnitude(p.op); }
bool storesBeforeAmax(const Pair &p) { return p.kernel.closed && p.stored; }

bool feedsFp8Transpose(const Pair &p) {
  return p.state.options.gpu && p.kernel.ops.size() == 1 &&
         transposedFp8(p.kernel.ops[0]->getResult(0)) == p.op->getResult(0);
}

bool overfillsKernel(const Pair &p) {
  return p.kernel.ops.size() >= MostOps || p.readers.views >= MostViewsInARow ||
         (isa<ReduceOp>(p.op) && p.kernel.reductions >= MostReductions) ||
         (isa<ConcatOp>(p.op) && p.kernel.concatParts + p.op->getNumOperands() >= 2 * MostParts);
}

bool hasManyPositions(const Pair &p) { return p.readers.positions.size() > MostPositions; }

bool areBothTiny(const Pair &p) {
  return !isAnchor(p.op) && !p.kernel.anchor && std::max(p.work, p.kernel.work) <= Tiny &&
         (p.readers.access != Access::Repeated || !isa<ReduceOp>(p.op)) &&
         p.readers.paths < MostPaths;
}

bool isReadRepeatedly(const Pair &p) { return p.readers.access == Access::Repeated; }

bool isReadInTwoOrders(const Pair &p) {
  return p.readers.access == Access::Moved && (p.stored || p.readers.paths > 1);
}

/// Whether the op would wait long, and hold more memory meanwhile than its result takes.
bool keepsOperandsAlive(const Pair &p) {
  if (p.state.anchors - p.kernel.anchorsAfter <= FarthestMove)
    return false;
  int64_t held = 0;
  for (Value operand : p.op->getOperands()) {
    while (operand.getDefiningOp() && isFree(operand.getDefiningOp()) &&
           operand.getDefiningOp()->getNumOperands() == 1)
      operand = operand.getDefiningOp()->getOperand(0);
    if (operand.getDefiningOp() && !splatValue(operand))
      held += sizeOf(operand);
  }
  return isAnchor(p.op) || (held > Tiny && 2 * held > 3 * sizeOf(p.op->getResult(0)));
}

constexpr Clause ProducerClauses[] = {
    {feedsAnchor, "its user reads each element many times"},
    {needsSameBits, "it is compared with its maximum, which needs the very same bits"},
    {isPartialSum, "the partial sums must be complete first"},
    {isAmax, "the maximum must be complete first"},
    {storesBeforeAmax, "one thread would compute all of it, on the way to its maximum"},
    {feedsFp8Transpose, Accept},
    {overfillsKernel, "the kernel is full"},
    {hasManyPositions, "it would be computed at many positions for each result"},
    {areBothTiny, Accept},
    {isReadRepeatedly, "each element would be computed many times"},
    {isReadInTwoOrders, "its elements are needed in two different orders"},
    {keepsOperandsAlive, "its operands would stay in memory until then"},
};

Verdict joinReader(const Candidate &c, StringRef why) {
  Kernel *kernel = why.empty() ? c.readers.kernel : nullptr;
  // Nobody wonders why a scalar is a kernel of its own, or why a matmul's input is in memory.
  if (workOf(c.op) <= Tiny || c.readers.byAnchor || isa<PartialSumOp>(c.op))
    return {kernel};
  if (!kernel)
    return {nullptr, why};
  bool weighty = isa<MatmulOp, ReduceOp>(c.op) || costOf(c.op) == Cost::Expensive;
  return {kernel, weighty ? "shares a kernel with its user" : ""};
}

//===--- fuse-epilogue: what follows a matmul is applied to each of its tiles ---===//

bool hasAnchor(const Pair &p) { return p.kernel.anchor; }

bool needsMoreThanATile(const Pair &p) {
  return p.readers.access != Access::Same || !p.kernel.elementwise || p.work != p.kernel.work;
}

constexpr Clause EpilogueClauses[] = {
    {hasAnchor, "the kernel already has an anchor"},
    {needsMoreThanATile, "its user sums or moves elements, and a tile holds no whole row"},
};

Verdict fuseEpilogue(const Candidate &c) {
  if (!c.readers.kernel || !isa<MatmulOp>(c.op))
    return {};
  return joinReader(c, whyNot(Pair(c), ProducerClauses, EpilogueClauses));
}

//===--- fuse-map: an op that is no anchor joins its first user ---===//

/// The matmul whose result `op` rounds to bf16 for all users, after any scales, or null.
MatmulOp productRoundedBy(Operation *op) {
  if (!isa<ConvertOp>(op) || !typeOf(op->getResult(0)).getElementType().isBF16())
    return nullptr;
  Value value = op->getOperand(0);
  while (value && value.hasOneUse() && isa_and_nonnull<MulOp, ReshapeOp>(value.getDefiningOp()))
    value = mainOperandOf(value.getDefiningOp());
  return value && value.hasOneUse() ? value.getDefiningOp<MatmulOp>() : nullptr;
}

bool roundsLoneMatmul(const Pair &p) {
  MatmulOp product = p.state.options.gpu ? productRoundedBy(p.op) : nullptr;
  return product &&
         !whyNot(Pair({product, p.readers, false, p.state}), ProducerClauses, EpilogueClauses)
              .empty();
}

bool roundsSavedValue(const Pair &p) {
  return p.state.options.gpu && isa<ConvertOp>(p.op) && p.work > Tiny &&
         typeOf(p.op->getResult(0)).getElementType().isBF16() && !isBackward(p.op) &&
         isBackward(p.kernel.ops.back());
}

bool missesTiles(const Pair &p) {
  bool isTiled = p.readers.access == Access::Same && p.work == p.kernel.work;
  return p.kernel.anchor && (isa<ReduceOp>(p.op) || (p.stored && !isTiled));
}

bool repeatsColumnSums(const Pair &p) {
  auto reduce = dyn_cast<ReduceOp>(p.op);
  return reduce && !reducesTrailing(reduce) && p.readers.access != Access::Same;
}

bool starvesThreads(const Pair &p) {
  int64_t rows = p.kernel.largestStored;
  // A CPU has few threads, and each launch makes them meet.
  bool isWorthIt = p.state.options.gpu ? p.work > Tiny : rows == 1 && p.work >= SharedWork;
  return isa<ReduceOp>(p.op) && isWorthIt && sizeOf(p.op->getResult(0)) > rows;
}

bool isSecondTotal(const Pair &p) {
  return isa<ReduceOp>(p.op) && sizeOf(p.op->getResult(0)) == 1 && p.kernel.reductions > 0;
}

bool repeatsExpensiveOp(const Pair &p) {
  return llvm::popcount(p.readers.loops | (p.stored ? 1 : 0)) > 2 && p.work == p.kernel.work &&
         costOf(p.op) == Cost::Expensive;
}

constexpr Clause MapClauses[] = {
    {roundsLoneMatmul, "its matmul stays apart, and stores half as much with it"},
    {roundsSavedValue, "the backward pass would read twice as much"},
    {missesTiles, "it does not fit the tiles of the kernel's matmul"},
    {repeatsColumnSums, "its columns would be summed many times"},
    {starvesThreads, "its results are summed again, which would leave its rows to a few threads"},
    {isSecondTotal, "kernels with one sum each can share their code"},
    {repeatsExpensiveOp, "it would be computed in three loops over the row"},
};

Verdict fuseMap(const Candidate &c) {
  if (!c.readers.kernel || isAnchor(c.op))
    return {};
  return joinReader(c, whyNot(Pair(c), ProducerClauses, MapClauses));
}

//===--- fuse-sibling: an op joins a kernel that runs soon, and walks its operand anyway ---===//

bool sharesRead(Operation *op, const Kernel &other, unsigned depth) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    Value value = stripReshapes(operand);
    Operation *source = value.getDefiningOp();
    return other.reads.contains(value) ||
           (depth > 1 && isPointwise(source) && sharesRead(source, other, depth - 1));
  });
}

/// Whether `op` has one element for each row, from a sum of rows that `other` reads first.
bool sharesRowSum(Operation *op, const Kernel &other, const State &state, unsigned depth) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    if (auto reduce = dyn_cast_or_null<ReduceOp>(source)) {
      Readers first = state.readers.lookup(reduce);
      return first.kernel == &other && first.access == Access::InRow && reducesTrailing(reduce) &&
             workOf(reduce) == other.work && other.work > Tiny;
    }
    return depth > 1 && isPointwise(source) && sharesRowSum(source, other, state, depth - 1);
  });
}

/// Whether `op` gives a term of a loss for each row of logits that the next kernel walks. Apart,
/// the two would pass whole rows through memory.
bool isTermOfNextKernel(const Candidate &c) {
  auto isOfLoss = [](Operation *op) {
    auto origin = op->getAttrOfType<StringAttr>(attr::Origin);
    return origin && origin == "loss" && !isAnchor(op) && rankOf(op->getResult(0)) > 0;
  };
  if (c.state.kernels.empty() || !isOfLoss(c.op))
    return false;
  const Kernel &next = c.state.kernels.back();
  int64_t rows = sizeOf(c.op->getResult(0));
  auto walksRows = [&](Operation *op) {
    return isOfLoss(op) && shapeOf(op->getResult(0))[0] == rows && workOf(op) == next.work;
  };
  auto reduce = dyn_cast<ReduceOp>(c.op);
  bool fits = reduce ? reducesTrailing(reduce) && workOf(reduce) <= next.work &&
                           next.reductions < MostReductions
                     : isPointwise(c.op);
  return fits && next.step == c.state.steps && next.step > *c.readers.step && !next.anchor &&
         !next.closed && !next.sum && next.ops.size() < MostOps &&
         next.work > std::max(rows, Tiny) && llvm::any_of(next.ops, walksRows);
}

Verdict fuseSibling(const Candidate &c) {
  auto sum = dyn_cast<PartialSumOp>(c.op);
  if (isTermOfNextKernel(c))
    return {&c.state.kernels.back(), "shares the logits of its rows with another kernel"};
  if (!sum && !isPointwise(c.op))
    return {};
  int64_t work = workOf(c.op);
  StringRef why;
  for (Kernel &other : llvm::reverse(c.state.kernels)) {
    if (other.step <= *c.readers.step || other.step + 3 <= c.state.steps)
      break;
    if (other.anchor && work > Tiny && sharesRead(c.op, other, 1))
      why = "the kernel that reads the same tensor has an anchor";
    if (other.anchor || other.closed || other.ops.size() >= MostOps)
      continue;
    if (!sum && other.step == c.state.steps && sharesRowSum(c.op, other, c.state, 3))
      return {&other, "shares the sums of its rows with another kernel"};
    bool sumsAlike = !sum || !other.sum || other.sum.getType() == sum.getType();
    if (other.work == work && work > Tiny && sumsAlike && sharesRead(c.op, other, 2))
      return {&other, "shares a loop with a kernel that reads the same tensor"};
  }
  return {nullptr, why};
}

//===--- The rules, in the order in which they are asked ---===//

struct Rule {
  /// As `--disable` and remarks spell it.
  StringRef name;
  Verdict (*judge)(const Candidate &);
  Role role;
};

constexpr Rule AllRules[] = {
    {HeadPrologueRule, fuseHeadPrologue, Role::Prologue},
    {"fuse-prologue", fusePrologue, Role::Prologue},
    {"fuse-epilogue", fuseEpilogue, Role::Producer},
    {"fuse-map", fuseMap, Role::Producer},
    {"fuse-sibling", fuseSibling, Role::Output},
};

} // namespace

Choice chooseKernel(const Candidate &candidate, const Rules &rules) {
  Operation *op = candidate.op;
  for (const Rule &rule : AllRules) {
    if (!rules.enabled(rule.name))
      continue;
    auto [kernel, text] = rule.judge(candidate);
    if (kernel && !text.empty())
      rules.fired(op, rule.name, op->getName().getStringRef() + " " + text);
    else if (!text.empty())
      rules.declined(op, rule.name, op->getName().getStringRef() + " stays apart: " + text);
    if (kernel)
      return {kernel, rule.role};
  }
  return {};
}

} // namespace nc::fusion
