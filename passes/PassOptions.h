// Which rules each pass has, and which values of its options can have an effect.
#pragma once

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace nc {

/// The names of all built-in rules, in the order of their passes.
std::vector<std::string> builtinRuleNames();

/// For passes that were set up from text. Refuses a name in `disable` that is no rule of that pass,
/// and a number outside its option's range.
llvm::Error verifyPassOptions(const mlir::OpPassManager &manager);

} // namespace nc
