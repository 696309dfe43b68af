// Turns groups of ops into kernels and launches, and merges kernels that are equal.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Decompose.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/Groups.h"
#include "passes/kernels/HeadPrologues.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_DEDUPLICATE
#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"

namespace {

/// A name from what a kernel holds: its anchor, its composites, and then its weightiest ops.
std::string describe(Block &body) {
  constexpr size_t MostWords = 3;
  llvm::SmallSetVector<StringRef, 8> words;
  auto addWords = [&](llvm::function_ref<bool(Operation *)> wanted) {
    for (Operation &op : body.without_terminator()) {
      auto origin = dyn_cast_or_null<StringAttr>(op.getDiscardableAttr(attr::Origin));
      if (words.size() < MostWords && wanted(&op))
        words.insert(origin && !isAnchor(&op) ? origin.strref() : op.getName().stripDialect());
    }
  };
  addWords(isAnchor);
  addWords([](Operation *op) { return op->getDiscardableAttr(attr::Origin) != nullptr; });
  addWords(
      [](Operation *op) { return !isFree(op) && !isa<AddOp, SubOp, MulOp, NegOp, ConvertOp>(op); });
  addWords([](Operation *op) { return !isFree(op); });
  if (words.empty())
    words.insert(isa<ConstantOp>(body.front()) ? "fill" : "copy");
  return llvm::join(words, "_");
}

/// Gives out names that no other symbol of the module has.
class Names {
public:
  explicit Names(ModuleOp module) {
    for (auto function : module.getOps<func::FuncOp>())
      if (!isKernel(function))
        taken.insert(function.getName());
  }
  void reserve(StringRef name) { taken.insert(name); }

  std::string fresh(StringRef stem) {
    std::string name = stem.str();
    for (unsigned &count = counts[stem]; !taken.insert(name).second;)
      name = (stem + "_" + Twine(++count)).str();
    return name;
  }

private:
  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> counts;
};

/// Moves one group into a function. Later groups are launches already, so what is still used
/// outside the group is a result.
class Outliner {
public:
  Outliner(const Group &group, const llvm::DenseSet<Operation *> &owned)
      : group(group), owned(owned), builder(group.ops.back()->getContext()) {}

  void run(ModuleOp module, Names &names) {
    // Holds the launch's place while the ops around it move and go.
    OpBuilder outside(group.ops.back());
    Operation *marker = YieldOp::create(outside, builder.getUnknownLoc(), ValueRange());
    builder.setInsertionPointToEnd(body.get());
    bool backward = false;
    for (Operation *op : group.ops) {
      for (OpOperand &use : op->getOpOperands())
        use.set(import(use.get()));
      op->moveBefore(body.get(), body->end());
      backward |= isBackward(op);
    }
    SmallVector<Value> results;
    for (Operation *op : group.ops)
      for (Value result : op->getResults())
        if (isUsedOutside(result) || (op->getNumResults() > 1 && result.use_empty()))
          results.push_back(result);

    Location location = (group.anchor ? group.anchor : group.ops.back())->getLoc();
    SmallVector<Location> sources;
    for (Value result : results)
      sources.push_back(suspectOf(result)->getLoc());
    auto type = builder.getFunctionType(body->getArgumentTypes(), ValueRange(results).getTypes());
    func::ReturnOp::create(builder, location, results);
    StringAttr name = builder.getStringAttr(names.fresh(describe(*body)));
    outside.setInsertionPoint(marker);
    auto launch = LaunchOp::create(
        outside,
        llvm::all_equal(sources) ? sources[0] : FusedLoc::get(name.getContext(), sources, {}),
        type.getResults(), FlatSymbolRefAttr::get(name), inputs);
    marker->erase();
    if (backward)
      launch->setDiscardableAttr(attr::Backward, builder.getUnitAttr());
    for (auto [inner, outer] : llvm::zip(results, launch.getResults()))
      inner.replaceUsesWithIf(
          outer, [&](OpOperand &use) { return use.getOwner()->getBlock() != body.get(); });
    sinkViews(launch);
    expandAttention();

    outside.setInsertionPointToEnd(module.getBody());
    auto kernel = func::FuncOp::create(outside, location, name, type,
                                       builder.getStringAttr("private"), nullptr, nullptr);
    kernel->setDiscardableAttr(attr::Kernel, builder.getUnitAttr());
    kernel.getBody().push_back(body.release());
  }

private:
  /// A view that stays outside may stand between the op that it reads and that op's launch.
  static void sinkViews(Operation *source) {
    for (Operation *user : source->getUsers()) {
      if (isFree(user) && user->getBlock() == source->getBlock() && user->isBeforeInBlock(source)) {
        user->moveAfter(source);
        sinkViews(user);
      }
    }
  }

  /// Views that were copied into every kernel that read them are erased on the way.
  bool isUsedOutside(Value value) {
    bool used = false;
    for (Operation *user :
         llvm::SmallSetVector<Operation *, 4>(value.user_begin(), value.user_end())) {
      if (user->getBlock() == body.get())
        continue;
      if (isFree(user) && !owned.contains(user) && !isUsedOutside(user->getResult(0)))
        user->erase();
      else
        used = true;
    }
    return used;
  }

  Value import(Value value) {
    if (value.getParentBlock() == body.get())
      return value;
    if (Value known = imported.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    if (!op || !isFree(op) || owned.contains(op)) {
      inputs.push_back(value);
      return imported[value] = body->addArgument(value.getType(), builder.getUnknownLoc());
    }
    Value input = op->getNumOperands() ? import(op->getOperand(0)) : nullptr;
    Operation *copy = builder.insert(op->cloneWithoutRegions());
    if (input)
      copy->setOperand(0, input);
    return imported[value] = copy->getResult(0);
  }

  /// The schedules compute the norm and RoPE from their primitives, one head at a time.
  void expandAttention() {
    if (!isa_and_nonnull<AttentionOp, AttentionGradOp>(group.anchor))
      return;
    MarkingBuilder marking(group.anchor, group.anchor->getName().stripDialect());
    Build build(marking, group.anchor->getLoc());
    group.anchor->replaceAllUsesWith(peelNormAndRope(build, group.anchor));
    group.anchor->erase();
  }

  const Group &group;
  const llvm::DenseSet<Operation *> &owned;
  OpBuilder builder;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  SmallVector<Value> inputs;
  llvm::DenseMap<Value, Value> imported;
};

struct Fuse : impl::FuseBase<Fuse> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Rules rules(disable, remarks);
    Names names(module);
    for (auto function : module.getOps<func::FuncOp>())
      names.reserve(function.getName());
    forEachBody(module, [&](Block &block) {
      if (failed(checkLowered(block))) {
        signalPassFailure();
        return;
      }
      if (prologues)
        copyHeadPrologues(block, rules);
      eraseUnused(block);
      std::vector<Group> groups = groupOps(block, rules, {.prologues = prologues, .gpu = extras});
      llvm::DenseSet<Operation *> owned;
      for (const Group &group : groups)
        owned.insert(group.ops.begin(), group.ops.end());
      for (const Group &group : llvm::reverse(groups))
        Outliner(group, owned).run(module, names);
      eraseUnused(block);
    });
  }

  static LogicalResult checkLowered(Block &block) {
    for (Operation &op : block)
      if (isa<func::CallOp, GradOp>(op) || (op.hasTrait<Composite>() && !isAnchor(&op)))
        return emitError(op.getLoc(), "nc-fuse cannot take ")
               << op.getName()
               << "; run nc-inline, nc-autodiff, nc-decompose and nc-lower-loss first";
    return success();
  }
};

/// Everything about a block that its code depends on.
void appendStructure(Block &block, SmallVectorImpl<uintptr_t> &key) {
  llvm::SmallDenseMap<Value, uintptr_t, 32> numbers;
  auto append = [&](auto unique) {
    key.push_back(reinterpret_cast<uintptr_t>(unique.getAsOpaquePointer()));
  };
  auto define = [&](ValueRange values) {
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      append(value.getType());
    }
  };
  define(block.getArguments());
  for (Operation &op : block) {
    append(op.getName());
    if (op.getPropertiesStorageSize() > 0)
      append(op.getPropertiesAsAttribute());
    for (Value operand : op.getOperands())
      key.push_back(numbers.lookup(operand));
    define(op.getResults());
    for (Region &region : op.getRegions())
      appendStructure(region.front(), key);
  }
}

struct Deduplicate : impl::DeduplicateBase<Deduplicate> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!Rules(disable, remarks).enabled("deduplicate"))
      return;
    llvm::DenseMap<StringAttr, func::FuncOp> kernels;
    for (auto function : module.getOps<func::FuncOp>())
      if (isKernel(function))
        kernels[function.getNameAttr()] = function;

    // Survivors are named and listed in the order of their first launch.
    Names names(module);
    std::map<SmallVector<uintptr_t>, func::FuncOp> distinct;
    llvm::DenseMap<StringAttr, func::FuncOp> survivors;
    llvm::DenseSet<Operation *> kept;
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (isKernel(function))
        continue;
      function.walk([&](LaunchOp launch) {
        func::FuncOp &survivor = survivors[launch.getKernelAttr().getAttr()];
        if (!survivor) {
          func::FuncOp kernel = kernels.at(launch.getKernelAttr().getAttr());
          // Kernels that were given different schedules stay apart.
          SmallVector<uintptr_t> key{
              reinterpret_cast<uintptr_t>(kernel->getAttr(attr::Schedule).getAsOpaquePointer())};
          appendStructure(kernel.front(), key);
          survivor = distinct.try_emplace(std::move(key), kernel).first->second;
        }
        if (kept.insert(survivor).second) {
          survivor.setName(names.fresh(survivor.getName().rtrim("0123456789").rtrim('_')));
          survivor->moveBefore(module.getBody(), module.getBody()->end());
        }
        launch.setKernelAttr(FlatSymbolRefAttr::get(survivor));
      });
    }
    for (auto [name, kernel] : kernels)
      if (!kept.contains(kernel))
        kernel.erase();
  }
};

} // namespace
} // namespace nc
