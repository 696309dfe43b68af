// Applies users' rules. MLIR's own drivers trust a pattern, and its assertions are compiled out, so
// this one checks each rewrite before the next can build on it.
#include "driver/rules/UserRules.h"

#include "dialect/ir/Verify.h"
#include "driver/rules/Natives.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Rewrite/PatternApplicator.h"

#include <deque>

using namespace mlir;

namespace nc {
namespace {

/// A round visits producers before consumers, so even a long chain of rewrites takes only a few.
constexpr int64_t MaxRounds = 32;
constexpr int64_t MaxRewritesPerOp = 16;

/// Leaves out a change that would corrupt the IR, and says what was wrong with it.
class CheckedRewriter : public PatternRewriter, public RewriterBase::Listener {
public:
  explicit CheckedRewriter(MLIRContext *context) : PatternRewriter(context) { setListener(this); }

  void replaceOp(Operation *op, ValueRange values) override {
    if (llvm::is_contained(values, Value()))
      fault = "used a result that its op does not have";
    else if (values.size() != op->getNumResults())
      fault = llvm::formatv("gave {0} values for the {1} results of {2}", values.size(),
                            op->getNumResults(), op->getName());
    else if (llvm::any_of(values, [&](Value value) { return value.getDefiningOp() == op; }))
      fault = "replaced an op with itself";
    for (auto [result, value] : llvm::zip(op->getResults(), values))
      if (fault.empty() && result.getType() != value.getType())
        fault = llvm::formatv("replaced a {0} with a {1}", result.getType(), value.getType());
    if (fault.empty()) {
      op->replaceAllUsesWith(values);
      eraseOp(op);
    }
  }

  /// The op stays until the round ends, since the rest of the rewrite may still refer to it.
  void eraseOp(Operation *op) override {
    if (op->hasTrait<OpTrait::IsTerminator>() || !op->use_empty() ||
        !isa<NcDialect>(op->getDialect()))
      fault = "erased an op that is still needed";
    changed = true;
  }

  void notifyOperationInserted(Operation *op, InsertPoint) override { created.push_back(op); }

  void reset() {
    created.clear();
    declinedBy = "";
    changed = false;
  }

  SmallVector<Operation *> created;
  bool changed = false;
  std::string fault;
  /// The native constraint that failed last.
  StringRef declinedBy;
};

struct Rule {
  std::string name;
  uint16_t benefit;
  FrozenRewritePatternSet patterns;
};

void registerNatives(PDLPatternModule &patterns) {
  for (const Native &native : natives()) {
    PDLConstraintFunction call = [&native](PatternRewriter &rewriter, PDLResultList &results,
                                           ArrayRef<PDLValue> arguments) {
      auto &checked = static_cast<CheckedRewriter &>(rewriter);
      if (llvm::all_of(arguments, [](PDLValue value) { return bool(value); }) &&
          native.run(rewriter, results, arguments))
        return success();
      if (!native.isRewrite) {
        checked.declinedBy = native.name;
        return failure();
      }
      // MLIR aborts when a rewrite fails.
      checked.fault = "gave " + native.name.str() + " an attribute that is no number";
      return success();
    };
    if (native.isRewrite)
      patterns.registerRewriteFunction(native.name, std::move(call));
    else
      patterns.registerConstraintFunction(native.name, std::move(call));
  }
}

class UserRulesPass : public PassWrapper<UserRulesPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UserRulesPass)

  UserRulesPass(std::vector<RuleFile> files, Rules switches, llvm::StringSet<> *fired)
      : files(std::move(files)), switches(std::move(switches)), fired(fired) {}

  StringRef getArgument() const override { return "nc-user-rules"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<NcDialect, pdl::PDLDialect, pdl_interp::PDLInterpDialect>();
  }

  /// Each rule gets a matcher of its own, which is how we know which one fired.
  LogicalResult initialize(MLIRContext *context) override {
    rules.clear();
    for (const RuleFile &file : files) {
      auto module = parseSourceString<ModuleOp>(file.pdl, context);
      if (!module)
        return failure();
      for (auto [name, pattern] : llvm::zip(file.names, module->getOps<pdl::PatternOp>())) {
        if (!switches.enabled(name))
          continue;
        OwningOpRef<ModuleOp> single = ModuleOp::create(pattern.getLoc());
        single->push_back(pattern.clone());
        PDLPatternModule patterns(std::move(single));
        registerNatives(patterns);
        auto place = llvm::partition_point(
            rules, [&](const Rule &rule) { return rule.benefit >= pattern.getBenefit(); });
        rules.insert(place, {name, pattern.getBenefit(), RewritePatternSet(std::move(patterns))});
      }
    }
    return success();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(settle(function)))
        return signalPassFailure();
    if (failed(verify(getOperation())) || failed(verifyModel(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult settle(func::FuncOp function) {
    CheckedRewriter rewriter(&getContext());
    std::deque<PatternApplicator> matchers;
    for (const Rule &rule : rules)
      matchers.emplace_back(rule.patterns).applyDefaultCostModel();

    int64_t rewritesLeft = 0;
    for (int64_t round = 0;; ++round) {
      SmallVector<Operation *> ops;
      function.getBody().walk([&](Operation *op) { ops.push_back(op); });
      if (round == 0)
        rewritesLeft = 1000 + MaxRewritesPerOp * static_cast<int64_t>(ops.size());
      bool changed = false;
      SmallVector<std::tuple<Operation *, StringRef, StringRef>> misses;
      for (Operation *op : ops) {
        for (auto [rule, matcher] : llvm::zip(rules, matchers)) {
          if (op->use_empty())
            break;
          rewriter.reset();
          if (failed(matcher.matchAndRewrite(op, rewriter))) {
            if (!rewriter.declinedBy.empty())
              misses.emplace_back(op, rule.name, rewriter.declinedBy);
            continue;
          }
          if (round == MaxRounds || --rewritesLeft < 0)
            rewriter.fault = "keeps firing; do rules undo each other, or match their own result?";
          if (failed(checkRewrite(rewriter, op, rule.name)))
            return failure();
          switches.fired(op, rule.name, "rewrote " + op->getName().getStringRef());
          if (fired)
            fired->insert(rule.name);
          changed = true;
        }
      }
      if (!changed) {
        for (auto [op, rule, constraint] : misses)
          switches.declined(op, rule, constraint + " does not hold");
        return success();
      }
      eraseUnused(function.front());
    }
  }

  LogicalResult checkRewrite(CheckedRewriter &rewriter, Operation *root, StringRef rule) {
    if (rewriter.fault.empty() && !rewriter.changed)
      rewriter.fault = "replaced nothing";
    for (Operation *op : rewriter.created) {
      if (llvm::is_contained(op->getOperands(), Value()))
        rewriter.fault = "used a result that its op does not have";
      if (!rewriter.fault.empty())
        break;
      ScopedDiagnosticHandler capture(&getContext(), [&](Diagnostic &diagnostic) {
        rewriter.fault = "built an invalid op: " + diagnostic.str();
      });
      (void)verify(op);
    }
    if (rewriter.fault.empty())
      return success();
    return emitError(root->getLoc()) << "rule " << rule << " " << rewriter.fault;
  }

  std::vector<RuleFile> files;
  Rules switches;
  llvm::StringSet<> *fired;
  /// By falling benefit, and then in the order of the files.
  std::vector<Rule> rules;
};

} // namespace

std::unique_ptr<Pass> createUserRulesPass(std::vector<RuleFile> files,
                                          std::vector<std::string> disabled, bool remarks,
                                          llvm::StringSet<> *fired) {
  return std::make_unique<UserRulesPass>(std::move(files), Rules(disabled, remarks), fired);
}

} // namespace nc
