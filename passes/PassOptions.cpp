#include "passes/PassOptions.h"

#include "passes/graph/RuleNames.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using llvm::SmallVector;
using llvm::StringRef;

namespace nc {

using RulesOfPass = std::pair<StringRef, std::vector<StringRef>>;

static const std::vector<RulesOfPass> &rulesByPass() {
  using namespace rule;
  static const std::vector<RulesOfPass> Table = {
      {"nc-raise",
       {RaiseRmsNorm, RaiseLayerNorm, RaiseL2Norm, RaiseSoftcap, RaiseSoftmax, RaiseShift,
        RaiseRope, RaiseAttention, RaiseLoss}},
      {"nc-fuse-composites",
       {FuseSoftcap, FuseLossSoftcap, FuseGain, FuseQkNorm, FuseRope, BoundDot}},
      {"nc-symmetrize", {"symmetric-square"}},
      {"nc-shard", {"shard-optimizer", "bucket-exchanges"}},
      {"nc-split-batch", {"slice-batch"}},
      {"nc-lower-loss", {"chunk-loss", "bounded-loss", "skip-ignored"}},
      {"nc-live-tiles", {"skip-tiles"}},
      {"nc-merge-matmuls", {"merge-matmuls"}},
      {"nc-round-results", {"round-results"}},
      {"nc-store-bf16", {"store-bf16"}},
      {"nc-share-bf16", {"share-bf16"}},
      {"nc-shrink-saved", {"recover-saved", "save-bf16"}},
      {"nc-gram-iteration", {"gram-iteration"}},
      {"nc-recompute", {"recompute"}},
      {"nc-skip-zeros", {"skip-zeros"}},
      {"nc-compact-rows", {"compact-rows"}},
      {"nc-pack-weights", {"pack-weights"}},
      {"nc-recompute-layers", {"recompute-layers"}},
      {"nc-split-sums", {"defer-sums"}},
      {"nc-fuse",
       {"fuse-map", "fuse-epilogue", "fuse-prologue", "fuse-qk-prologue", "fuse-sibling"}},
      {"nc-merge-maps", {"merge-maps"}},
      {"nc-deduplicate", {"deduplicate"}},
      {"nc-interleave", {"interleave"}},
      {"nc-batch-updates", {"batch-updates"}},
      {"nc-plan", {"reuse-buffers", "in-place"}}};
  return Table;
}

std::vector<std::string> builtinRuleNames() {
  std::vector<std::string> names;
  for (const RulesOfPass &pass : rulesByPass())
    names.insert(names.end(), pass.second.begin(), pass.second.end());
  return names;
}

static llvm::Error verifyRule(StringRef pass, StringRef rule) {
  auto found = llvm::find_if(rulesByPass(), [&](auto &entry) { return entry.first == pass; });
  if (found == rulesByPass().end())
    return llvm::createStringError(pass + " has no rules to disable");
  if (rule == "all" || llvm::is_contained(found->second, rule))
    return llvm::Error::success();
  return llvm::createStringError(pass + " has no rule '" + rule + "'; its rules are " +
                                 llvm::join(found->second, ", "));
}

static llvm::Error verifyValue(StringRef pass, StringRef option, StringRef value) {
  if (option == "disable")
    return verifyRule(pass, value);
  // Every number is a count or a size. Where it may be 0, that has a meaning of its own.
  bool isPositive = llvm::is_contained({"threads", "ranks", "rows", "prefill-rows", "sequences",
                                        "lanes", "memory-budget", "min-rows", "chunk-bytes"},
                                       option) ||
                    (pass == "nc-pack-weights" && option == "width");
  int64_t most = option.ends_with("bytes") || option == "memory-budget" ? INT64_MAX : INT32_MAX;
  if (int64_t number = 0; !value.getAsInteger(10, number) && (number < isPositive || number > most))
    return llvm::createStringError(llvm::formatv("{0} of {1} must be from {2} to {3}, but is {4}",
                                                 option, pass, int{isPositive}, most, number));
  return llvm::Error::success();
}

llvm::Error verifyPassOptions(const mlir::OpPassManager &manager) {
  // MLIR shows a pass's options only as text: nc-fuse{disable={a,b} remarks=false}
  std::string text;
  llvm::raw_string_ostream stream(text);
  manager.printAsTextualPipeline(stream);
  llvm::Regex passes(R"((nc-[a-z0-9-]+)\{(([^{}]|\{[^{}]*\})*)\})");
  SmallVector<StringRef> match;
  for (StringRef rest = text; passes.match(rest, &match);
       rest = rest.drop_front(match[0].end() - rest.begin()))
    for (StringRef setting : llvm::split(match[2], ' ')) {
      auto [option, values] = setting.split('=');
      for (StringRef value : llvm::split(values.trim("{}"), ','))
        if (llvm::Error error =
                value.empty() ? llvm::Error::success() : verifyValue(match[1], option, value))
          return error;
    }
  return llvm::Error::success();
}

} // namespace nc
