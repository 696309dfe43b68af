// Merges the linear layers that read one input, as q, k and v do, and the gradients of such layers.
// The input is then read once, and its gradient written once.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_MERGEMATMULS
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "merge-matmuls";
/// With fewer rows it is the weights that cost, and not the input.
constexpr int64_t LeastRows = 32;
/// Each part must start at a multiple of 16 bytes of a row.
constexpr int64_t WidthUnit = 8;
/// The kernel that joins the parts of a gradient holds the code of all.
constexpr size_t MostMerged = 4;
/// Keeps the pass linear in the size of the graph.
constexpr size_t MostSearched = 64;

/// A bf16 product with an argument of the entry. That is rounded anyway, so joining it is free.
struct Linear {
  static std::optional<Linear> match(MatmulOp op) {
    auto weight = dyn_cast<BlockArgument>(unflipped(op.getRhs()));
    if (op.getReads() != Precision::BF16 || !weight || rankOf(weight) != 2 ||
        !isa<func::FuncOp>(weight.getOwner()->getParentOp()) || rowsPerBatch(op) < LeastRows ||
        llvm::any_of(shapeOf(weight), [](int64_t side) { return side % WidthUnit != 0; }))
      return std::nullopt;
    return Linear{op, weight, weight != op.getRhs()};
  }

  MatmulOp op;
  BlockArgument weight;
  bool flipped;
};

using Linears = SmallVector<Linear, MostMerged>;

/// Rounds each part on its own, which lets a kernel store it straight to its place.
Value join(Build &build, ArrayRef<Value> parts, int64_t axis) {
  SmallVector<Value> narrow;
  for (Value part : parts)
    narrow.push_back(build.convert(part, build.builder.getBF16Type()));
  return build.convert(build.concat(narrow, axis), build.builder.getF32Type());
}

/// Whether a few pointwise ops lead to `value` from an op that is wanted.
bool follows(Value value, llvm::function_ref<bool(Operation *)> wanted) {
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(value);
  for (unsigned next = 0; next < std::min(reached.size(), MostSearched); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (op && wanted(op))
      return true;
    if (op && (isPointwise(op) || isPermutation(op)))
      reached.insert_range(op->getOperands());
  }
  return false;
}

/// Whether pointwise ops alone lead from the product to an anchor. They can be its epilogue, which
/// saves more than merging does. Those that look rows up are better left to a map.
bool hasEpilogue(MatmulOp op) {
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(op);
  for (unsigned next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (isBackward(user) != isBackward(op))
        continue;
      if (isPointwise(user) || isPermutation(user))
        reached.insert(user->getResult(0));
      else if (user->hasTrait<OpTrait::IsTerminator>() ||
               (isAnchor(user) && stripViews(reached[next]) != op))
        return !follows(reached[next], llvm::IsaPred<GatherOp>);
      if (reached.size() > MostSearched)
        return true;
    }
  return false;
}

/// Whether `gradient` comes from a kernel that walks rows, and can store it anywhere. Otherwise an
/// anchor would store it, and joining it takes a copy.
bool comesFromRows(Value gradient) {
  return follows(gradient, [](Operation *op) {
    auto spread = dyn_cast<BroadcastOp>(op);
    return isa<ConcatOp>(op) ||
           (spread && isBackward(op) && repeatsTrailing(spread) && sizeOf(spread.getInput()) > 1);
  });
}

/// The last addition of the sum that `value` is a term of, or the value itself.
Value sumOf(Value value) {
  while (value.hasOneUse() && isa<AddOp>(*value.user_begin()) &&
         value.user_begin()->getBlock() == value.getParentBlock())
    value = value.user_begin()->getResult(0);
  return value;
}

/// The product that sums over the rows of `gradient`, which gives the gradient of a weight.
struct WeightGradient {
  static std::optional<WeightGradient> find(Value gradient) {
    llvm::SmallSetVector<Value, 8> views;
    views.insert(stripReshapes(gradient));
    Shape matrix{sizeOf(gradient) / shapeOf(gradient).back(), shapeOf(gradient).back()};
    for (unsigned next = 0; next < views.size(); ++next)
      for (Operation *user : views[next].getUsers()) {
        if (isa<ReshapeOp, TransposeOp>(user))
          views.insert(user->getResult(0));
        auto op = dyn_cast<MatmulOp>(user);
        if (!op || op.getReads() != Precision::BF16 || rankOf(op) != 2 ||
            op->getBlock() != gradient.getParentBlock() || unflipped(op.getLhs()) == op.getLhs())
          continue;
        std::array<Value, 2> sides{unflipped(op.getLhs()), op.getRhs()};
        for (int64_t side : {0, 1})
          if (stripReshapes(sides[side]) == views[0] && llvm::equal(shapeOf(sides[side]), matrix))
            return WeightGradient{op, side, sides[1 - side]};
      }
    return std::nullopt;
  }

  MatmulOp op;
  /// The axis of the result that runs along the gradient's columns.
  int64_t axis;
  Value input;
};

/// Collects the users of `source` that stand before `place`. Fails if one is more than a map.
bool collectEarlyUsers(Operation *source, Operation *place, llvm::SetVector<Operation *> &early) {
  return llvm::all_of(source->getUsers(), [&](Operation *user) {
    user = place->getBlock()->findAncestorOpInBlock(*user);
    if (place->isBeforeInBlock(user) || early.contains(user))
      return true;
    early.insert(user);
    return (isPointwise(user) || isView(user)) && collectEarlyUsers(user, place, early);
  });
}

class Merger {
public:
  Merger(func::FuncOp entry, const Rules &rules) : entry(entry), rules(rules) {}

  void run(Block &block) {
    for (Linears &group : groupBy(block, [](MatmulOp op) -> Value { return op.getLhs(); }))
      mergeOutputs(group);
    for (Linears &group : groupBy(block, [](MatmulOp op) { return sumOf(op); }))
      mergeGradients(group);
  }

private:
  /// The groups of two or more, each in the order of the block.
  static SmallVector<Linears> groupBy(Block &block, llvm::function_ref<Value(MatmulOp)> keyOf) {
    llvm::MapVector<std::pair<Value, int>, Linears> all;
    for (MatmulOp op : block.getOps<MatmulOp>())
      if (std::optional<Linear> linear = Linear::match(op); linear && !op->use_empty())
        all[{keyOf(op), 2 * isBackward(op) + linear->flipped}].push_back(*linear);
    SmallVector<Linears> groups;
    for (Linears &group : llvm::make_second_range(all))
      if (group.size() > 1 && group.size() <= MostMerged)
        groups.push_back(std::move(group));
    return groups;
  }

  /// Both directions then read the same joined weights.
  static void sortByWeight(Linears &group) {
    llvm::sort(group, [](const Linear &a, const Linear &b) {
      return a.weight.getArgNumber() < b.weight.getArgNumber();
    });
  }

  /// The right operands side by side along `axis`. They are joined once, outside any loop.
  Value joinWeights(Build &build, Linears &group, int64_t axis) {
    bool flipped = group[0].flipped;
    std::vector<int64_t> key{flipped ? 1 - axis : axis};
    SmallVector<Value> weights;
    for (const Linear &linear : group) {
      weights.push_back(linear.weight);
      key.push_back(linear.weight.getArgNumber());
    }
    Operation *step = entry.front().findAncestorOpInBlock(*build.builder.getInsertionPoint());
    Value &all = joined[key];
    if (!all || !all.getDefiningOp()->isBeforeInBlock(step)) {
      MarkingBuilder builder(step);
      Build outside(builder, build.loc);
      all = join(outside, weights, key[0]);
    }
    return flipped ? build.flip(all) : all;
  }

  void mergeOutputs(Linears &group) {
    llvm::erase_if(group, [&](const Linear &linear) {
      bool apart = hasEpilogue(linear.op);
      if (apart)
        rules.declined(linear.op, Rule, "the product would lose its epilogue");
      return apart;
    });
    if (group.size() < 2)
      return;
    MatmulOp first = group[0].op;
    sortByWeight(group);
    MarkingBuilder builder(first);
    Build build(builder, first.getLoc());
    Value all = build.matmul(first.getLhs(), joinWeights(build, group, 1), Precision::BF16);
    int64_t start = 0;
    for (Linear &linear : group) {
      int64_t width = shapeOf(linear.op).back();
      linear.op.replaceAllUsesWith(build.slice(all, rankOf(all) - 1, start, width));
      start += width;
    }
    rules.fired(first, Rule, llvm::formatv("{0} products read their input once", group.size()));
  }

  /// `group` holds terms of one sum, the gradient of the layers' input.
  void mergeGradients(Linears &group) {
    MatmulOp last = group.back().op;
    // In elements: each merged term is neither written nor read, and its input is read once less.
    int64_t saving = 3 * (std::ssize(group) - 1) * sizeOf(last);
    for (Linear &linear : group)
      saving -= comesFromRows(linear.op.getLhs()) ? 0 : 2 * sizeOf(linear.op.getLhs());
    if (saving <= 0) {
      rules.declined(last, Rule, "copying the gradients together would cost what it saves");
      return;
    }
    sortByWeight(group);
    SmallVector<WeightGradient> sums;
    for (Linear &linear : group) {
      std::optional<WeightGradient> sum = WeightGradient::find(linear.op.getLhs());
      if (!sum || !sum->op->isBeforeInBlock(last) ||
          llvm::any_of(sums, [&](const WeightGradient &other) {
            return other.op == sum->op || other.axis != sum->axis ||
                   stripReshapes(other.input) != stripReshapes(sum->input);
          })) {
        rules.declined(last, Rule, "the gradients of the weights do not share one input");
        return;
      }
      sums.push_back(*sum);
    }
    llvm::SetVector<Operation *> early;
    if (!llvm::all_of(
            sums, [&](WeightGradient &sum) { return collectEarlyUsers(sum.op, last, early); })) {
      rules.declined(last, Rule, "the gradient of one weight is needed before the others");
      return;
    }

    MarkingBuilder builder(last);
    Build build(builder, last.getLoc());
    Value weights = joinWeights(build, group, 0);
    auto parts = llvm::map_to_vector(group, [](Linear &own) -> Value { return own.op.getLhs(); });
    Value all = join(build, parts, rankOf(last) - 1);
    mergeWeightGradients(build, sums, all);
    SmallVector<Operation *> users = early.takeVector();
    llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    for (Operation *user : users)
      user->moveBefore(last);
    last.replaceAllUsesWith(build.matmul(all, weights, Precision::BF16));
    for (Linear &linear : group) {
      if (linear.op == last)
        continue;
      OpOperand &term = *linear.op->use_begin();
      Operation *add = term.getOwner();
      add->getResult(0).replaceAllUsesWith(add->getOperand(1 - term.getOperandNumber()));
      add->erase();
    }
    rules.fired(last, Rule,
                llvm::formatv("the gradients of {0} products take two matmuls", group.size()));
  }

  static void mergeWeightGradients(Build &build, MutableArrayRef<WeightGradient> sums, Value all) {
    int64_t axis = sums[0].axis;
    std::array<Value, 2> sides;
    sides[axis] = build.reshape(all, {shapeOf(sums[0].input)[0], shapeOf(all).back()});
    sides[1 - axis] = sums[0].input;
    Value whole = build.matmul(build.flip(sides[0]), sides[1], Precision::BF16);
    int64_t start = 0;
    for (WeightGradient &sum : sums) {
      int64_t width = shapeOf(sum.op)[axis];
      sum.op.replaceAllUsesWith(build.slice(whole, axis, start, width));
      start += width;
    }
  }

  func::FuncOp entry;
  const Rules &rules;
  /// By the axis, and then the numbers of the arguments.
  std::map<std::vector<int64_t>, Value> joined;
};

struct MergeMatmuls : impl::MergeMatmulsBase<MergeMatmuls> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule))
      return;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      Merger merger(entry, rules);
      forEachBody(entry.front(), [&](Block &block) { merger.run(block); });
      eraseUnused(entry.front());
    }
  }
};

} // namespace
} // namespace nc
