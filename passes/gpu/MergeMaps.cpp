// Merges kernels without an anchor that walk the same rows. Fusion joins an op to its first user
// only, so a tensor with several users would otherwise be read from memory by each of them.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/kernels/Groups.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_MERGEMAPS
#include "passes/Passes.h.inc"

namespace {

/// How many launches back a partner may stand.
constexpr unsigned Reach = 8;
/// A smaller tensor is still in the cache for its second reader.
constexpr int64_t LeastElements = 1024;
/// A thread holds its part of a row of each, and runs out of registers beyond this.
constexpr int64_t MostTensors = 14;
constexpr size_t MostOps = 200;

/// What a kernel walks. `size` is 0 where it is no plain walk over rows.
struct Walk {
  explicit Walk(func::FuncOp kernel) {
    for (Operation &op : kernel.front().without_terminator()) {
      auto reduce = dyn_cast<ReduceOp>(op);
      bool counts = reduce && !isLargestMagnitude(reduce);
      if (isAnchor(&op) || isa<PartialSumOp>(op) || transposedFp8(op.getResult(0)) ||
          (counts && (!reducesTrailing(reduce) || sizeOf(reduce) == 1))) {
        size = 0;
        return;
      }
      if (counts)
        rows.push_back(sizeOf(reduce));
      // A kernel walks the parts of a bf16 concat, and not the whole.
      if (!isFree(&op) && !(isa<ConcatOp>(op) && typeOf(op.getResult(0)).getElementType().isBF16()))
        size = std::max(size, sizeOf(reduce ? op.getOperand(0) : Value(op.getResult(0))));
    }
  }

  bool agreesWith(const Walk &other) const {
    return size == other.size && llvm::all_of(rows, [&](int64_t own) {
             return llvm::all_of(other.rows, [&](int64_t theirs) {
               return std::max(own, theirs) % std::min(own, theirs) == 0;
             });
           });
  }

  int64_t size = 0;
  /// The number of results of each reduction.
  SmallVector<int64_t> rows;
};

class Merger {
public:
  Merger(SymbolTable &symbols, const Rules &rules) : symbols(symbols), rules(rules) {}

  void run(Block &block) {
    SmallVector<LaunchOp> earlier;
    for (LaunchOp launch : llvm::to_vector(block.getOps<LaunchOp>())) {
      earlier.push_back(launch);
      for (size_t at = earlier.size() - 1, back = 1; back <= std::min<size_t>(at, Reach); ++back) {
        LaunchOp first = earlier[at - back];
        LaunchOp second = earlier[at];
        if (!isWorthIt(first, second))
          continue;
        bool up = canMoveUp(first, second);
        if (!up && !canMoveDown(first, second))
          continue;
        earlier[up ? at - back : at] = merge(first, second, up);
        earlier.erase(earlier.begin() + (up ? at : at - back));
        at -= up ? back : 1;
        back = 0;
      }
    }
  }

private:
  func::FuncOp kernelOf(LaunchOp launch) {
    return symbols.lookup<func::FuncOp>(launch.getKernelAttr().getAttr());
  }

  static bool comesFrom(Value value, LaunchOp launch) {
    return storageOf(value).first.getDefiningOp() == launch;
  }

  bool isWorthIt(LaunchOp first, LaunchOp second) {
    llvm::SmallDenseSet<Value, 16> tensors(first->result_begin(), first->result_end());
    for (Value operand : first->getOperands())
      tensors.insert(stripReshapes(operand));
    int64_t shared = 0;
    for (Value operand : second->getOperands())
      if (!tensors.insert(stripReshapes(operand)).second)
        shared = std::max(shared, sizeOf(operand));
    if (shared < LeastElements)
      return false;
    func::FuncOp a = kernelOf(first);
    func::FuncOp b = kernelOf(second);
    Walk walk(a);
    tensors.insert_range(second->getResults());
    if (walk.size != shared || !walk.agreesWith(Walk(b)) ||
        llvm::count_if(tensors, [&](Value value) { return sizeOf(value) >= shared; }) >
            MostTensors ||
        a.front().getOperations().size() + b.front().getOperations().size() > MostOps)
      return false;
    for (auto [operand, argument] : llvm::zip(second->getOperands(), b.getArguments())) {
      if (!comesFrom(operand, first))
        continue;
      auto result = dyn_cast<OpResult>(stripReshapes(operand));
      if (result.getOwner() != first || sizeOf(result) == 1 || !isReadInRows(argument))
        return false;
    }
    return true;
  }

  /// Views are no obstacle: those that the launch reads move with it.
  static bool canMoveUp(LaunchOp first, LaunchOp second) {
    return llvm::all_of(second->getOperands(), [&](Value operand) {
      Operation *maker = storageOf(operand).first.getDefiningOp();
      return !maker || maker == first || maker->getBlock() != first->getBlock() ||
             isa<ConstantOp, TableOp>(maker) || maker->isBeforeInBlock(first);
    });
  }

  static bool canMoveDown(Operation *source, LaunchOp second) {
    return llvm::all_of(source->getUsers(), [&](Operation *user) {
      user = second->getBlock()->findAncestorOpInBlock(*user);
      return !user->isBeforeInBlock(second) || (isAlias(user) && canMoveDown(user, second));
    });
  }

  static void hoist(Value value, Operation *place) {
    Operation *maker = value.getDefiningOp();
    if (!maker || maker->getBlock() != place->getBlock() || maker->isBeforeInBlock(place))
      return;
    for (Value operand : maker->getOperands())
      hoist(operand, place);
    maker->moveBefore(place);
  }

  static void sinkViews(Operation *source) {
    for (Operation *user : source->getUsers())
      if (user->getBlock() == source->getBlock() && user->isBeforeInBlock(source)) {
        user->moveAfter(source);
        sinkViews(user);
      }
  }

  static void eraseUnusedViews(Value value) {
    for (Operation *user : llvm::make_early_inc_range(value.getUsers())) {
      if (!isAlias(user))
        continue;
      eraseUnusedViews(user->getResult(0));
      if (user->use_empty())
        user->erase();
    }
  }

  /// Appends the second kernel's ops to the first's, and launches that where one of the two was.
  LaunchOp merge(LaunchOp first, LaunchOp second, bool up) {
    func::FuncOp kernel = kernelOf(first);
    func::FuncOp other = kernelOf(second);
    Block &body = kernel.front();
    OpBuilder inside(body.getTerminator());
    SmallVector<Value> inputs(first->getOperands());
    llvm::DenseMap<Value, Value> within;
    for (auto [outer, inner] : llvm::zip(inputs, body.getArguments()))
      within[stripReshapes(outer)] = inner;
    for (auto [outer, inner] : llvm::zip(first->getResults(), body.getTerminator()->getOperands()))
      within[outer] = inner;
    IRMapping copies;
    for (auto [outer, argument] : llvm::zip(second->getOperands(), other.getArguments())) {
      Value &inner = within[stripReshapes(outer)];
      if (!inner)
        inner = body.addArgument(inputs.emplace_back(outer).getType(), argument.getLoc());
      copies.map(argument, Build(inside, second.getLoc()).reshape(inner, shapeOf(outer)));
    }
    for (Operation &op : other.front().without_terminator())
      inside.clone(op, copies);

    second->setOperands({});
    SmallVector<Value> outers;
    SmallVector<Value> inners;
    auto keep = [&](Value outer, Value inner) {
      eraseUnusedViews(outer);
      if (!outer.use_empty()) {
        outers.push_back(outer);
        inners.push_back(inner);
      }
    };
    for (auto [outer, inner] : llvm::zip(first->getResults(), body.getTerminator()->getOperands()))
      keep(outer, inner);
    for (auto [outer, inner] :
         llvm::zip(second->getResults(), other.front().getTerminator()->getOperands()))
      keep(outer, copies.lookup(inner));
    body.getTerminator()->setOperands(inners);
    kernel.setType(inside.getFunctionType(body.getArgumentTypes(), ValueRange(inners).getTypes()));

    OpBuilder outside(up ? first : second);
    auto merged = LaunchOp::create(outside, outside.getFusedLoc({first.getLoc(), second.getLoc()}),
                                   kernel.getResultTypes(), first.getKernelAttr(), inputs);
    if (isBackward(first) || isBackward(second))
      merged->setDiscardableAttr(attr::Backward, outside.getUnitAttr());
    for (Value input : inputs)
      hoist(input, merged);
    for (auto [outer, result] : llvm::zip(outers, merged->getResults()))
      outer.replaceAllUsesWith(result);
    sinkViews(merged);
    rules.fired(second, "merge-maps", "walks its rows together with " + kernel.getName());
    second.erase();
    first.erase();
    symbols.erase(other);
    return merged;
  }

  SymbolTable &symbols;
  const Rules &rules;
};

struct MergeMaps : impl::MergeMapsBase<MergeMaps> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("merge-maps"))
      return;
    llvm::DenseSet<Attribute> launched;
    if (getOperation()
            .walk([&](LaunchOp launch) {
              return launched.insert(launch.getKernelAttr()).second ? WalkResult::advance()
                                                                    : WalkResult::interrupt();
            })
            .wasInterrupted()) {
      emitError(getOperation().getLoc(), "nc-merge-maps must run before nc-deduplicate");
      return signalPassFailure();
    }
    SymbolTable symbols(getOperation());
    SmallVector<func::FuncOp> entries;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic())
        entries.push_back(function);
    for (func::FuncOp entry : entries)
      forEachBody(entry.front(), [&](Block &block) { Merger(symbols, rules).run(block); });
  }
};

} // namespace
} // namespace nc
