// Applies users' rules. MLIR's own drivers trust a pattern, and its assertions are compiled out, so
// this one checks each rewrite before the next can build on it.
#include "driver/rules/UserRules.h"

#include "dialect/ir/Verify.h"
#include "driver/rules/Rewrite.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "runtime/support/Error.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace nc {
namespace {

/// A round visits producers before consumers, so even a long chain of rewrites takes only a few.
constexpr int64_t MaxRounds = 32;
constexpr int64_t MaxRewritesPerOp = 16;

struct Rule {
  std::string name;
  pdl::PatternOp pattern;
};

class UserRulesPass : public PassWrapper<UserRulesPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UserRulesPass)

  UserRulesPass(std::vector<RuleFile> files, Rules switches, llvm::StringSet<> *fired)
      : files(std::move(files)), switches(std::move(switches)), fired(fired) {}

  StringRef getArgument() const override { return UserRulesPassName; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<NcDialect, pdl::PDLDialect>();
  }

  LogicalResult initialize(MLIRContext *context) override {
    rules.clear();
    for (const RuleFile &file : files) {
      ModuleOp module = patterns->emplace_back(parsePatterns(file.pdl, *context)).get();
      if (!module)
        return failure();
      for (auto [name, pattern] : llvm::zip(file.names, module.getOps<pdl::PatternOp>())) {
        auto place = llvm::partition_point(
            rules, [&](Rule rule) { return rule.pattern.getBenefit() >= pattern.getBenefit(); });
        if (switches.enabled(name))
          rules.insert(place, {name, pattern});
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
    int64_t rewritesLeft = 0;
    for (int64_t round = 0;; ++round) {
      SmallVector<Operation *> ops;
      function.getBody().walk([&](Operation *op) { ops.push_back(op); });
      if (round == 0)
        rewritesLeft = 1000 + MaxRewritesPerOp * static_cast<int64_t>(ops.size());
      bool changed = false;
      SmallVector<std::tuple<Operation *, StringRef, std::string>> misses;
      for (Operation *op : ops) {
        for (const Rule &rule : rules) {
          if (op->use_empty())
            break;
          std::string miss;
          try {
            if (!forEachMatch(rule.pattern, op, miss, [&](const Match &match) {
                  return rewrite(rule.pattern, match, miss);
                })) {
              if (!miss.empty())
                misses.emplace_back(op, rule.name, miss);
              continue;
            }
            if (round == MaxRounds || --rewritesLeft < 0)
              throw Error("keeps firing; do rules undo each other, or match their own result?");
          } catch (const Error &fault) {
            return emitError(op->getLoc()) << "rule " << rule.name << " " << fault.what();
          }
          switches.fired(op, rule.name, "rewrote " + op->getName().getStringRef());
          if (fired)
            fired->insert(rule.name);
          changed = true;
        }
      }
      if (!changed) {
        for (const auto &[op, rule, why] : misses)
          switches.declined(op, rule, why);
        return success();
      }
      eraseUnused(function.front());
    }
  }

  std::vector<RuleFile> files;
  Rules switches;
  llvm::StringSet<> *fired;
  /// Shared, since a pass must be copyable.
  std::shared_ptr<std::vector<OwningOpRef<ModuleOp>>> patterns =
      std::make_shared<std::vector<OwningOpRef<ModuleOp>>>();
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
