// Rules that users write in PDLL and load with --rules. docs/rules.md is their manual.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringSet.h"

#include <string>
#include <vector>

namespace nc {

constexpr llvm::StringLiteral UserRulesPassName = "nc-user-rules";

struct RuleFile {
  /// The rules in the PDL dialect, with no locations.
  std::string pdl;
  /// One for each pattern, in order.
  std::vector<std::string> names;
};

/// Translates a .pdll, and refuses what MLIR would silently get wrong. Throws nc::Error.
RuleFile readRuleFile(const std::string &path);

/// Null after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> parsePatterns(llvm::StringRef pdl, mlir::MLIRContext &context);

/// Applies the rules until none matches, and fails on one that breaks the module or never settles.
/// `fired`, if given, receives the name of each rule that rewrites something.
std::unique_ptr<mlir::Pass> createUserRulesPass(std::vector<RuleFile> files,
                                                std::vector<std::string> disabled, bool remarks,
                                                llvm::StringSet<> *fired = nullptr);

} // namespace nc
