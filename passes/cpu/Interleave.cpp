// Orders small launches so that independent ones stand side by side.
#include "dialect/analysis/Kernels.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_INTERLEAVE
#include "passes/Passes.h.inc"

namespace {

/// With less work than this for each thread, a launch leaves some of them idle.
constexpr int64_t FlopsPerThread = 4 << 20;
constexpr int64_t BytesPerThread = 256 << 10;
/// What the launches of one window may read from before it, and so about what they keep alive.
constexpr int64_t WindowBytesPerThread = 1 << 20;

struct Interleave : impl::InterleaveBase<Interleave> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled("interleave") || threads < 2)
      return;
    SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (entry.isPublic())
        markWaves(entry, assignWaves(entry.front(), symbols), rules);
  }

  bool isSmall(LaunchOp launch, const SymbolTable &symbols) const {
    int64_t bytes = 0;
    for (Value value : llvm::concat<Value>(launch.getOperands(), launch.getResults()))
      bytes = std::max(bytes, bytesOf(value));
    Operation *anchor = anchorOf(symbols.lookup<func::FuncOp>(launch.getKernel()));
    return bytes / threads <= BytesPerThread &&
           (!anchor || flopsOf(anchor) / threads <= FlopsPerThread);
  }

  /// A small launch gets the first wave of its window that follows all its operands. Anything
  /// larger has a wave to itself, and ends the window.
  llvm::DenseMap<Operation *, int64_t> assignWaves(Block &block, const SymbolTable &symbols) const {
    llvm::DenseMap<Operation *, int64_t> waves;
    llvm::DenseSet<Value> read;
    int64_t first = 0;
    int64_t last = 0;
    int64_t bytes = 0;
    auto openWindow = [&] {
      first = last + 1;
      bytes = 0;
      read.clear();
    };
    for (Operation &op : block) {
      auto launch = dyn_cast<LaunchOp>(op);
      bool isAddress = isAlias(&op) || isa<ConstantOp, TableOp>(op);
      if (!isAddress && !(launch && isSmall(launch, symbols))) {
        waves[&op] = ++last;
        openWindow();
        continue;
      }
      if (bytes / threads > WindowBytesPerThread)
        openWindow();
      int64_t wave = isAddress ? -1 : first;
      for (Value operand : op.getOperands()) {
        int64_t source = waves.lookup_or(operand.getDefiningOp(), -1);
        wave = std::max(wave, isAddress ? source : source + 1);
        if (launch && source < first && read.insert(operand).second)
          bytes += bytesOf(operand);
      }
      waves[&op] = wave;
      last = std::max(last, wave);
    }
    return waves;
  }

  static void markWaves(func::FuncOp entry, const llvm::DenseMap<Operation *, int64_t> &waves,
                        const Rules &rules) {
    reorder(entry.front(), waves);
    int64_t joined = 0;
    Operation *previous = nullptr;
    for (LaunchOp launch : entry.getOps<LaunchOp>()) {
      if (previous && waves.at(previous) == waves.at(launch)) {
        launch->setDiscardableAttr(Alongside, UnitAttr::get(entry.getContext()));
        ++joined;
      }
      previous = launch;
    }
    if (joined > 0)
      rules.fired(entry, "interleave", Twine(joined) + " small launches run alongside another");
    else
      rules.declined(entry, "interleave", "no small launches are independent");
  }
};

} // namespace
} // namespace nc
