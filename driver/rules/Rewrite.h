// Carries out the rewrite of a pattern that has matched.
#pragma once

#include "driver/rules/Match.h"

namespace nc {

/// Returns false, with the module as it was and the reason in `miss`, where the ops to replace
/// depend on each other. Throws an nc::Error that says what the rule did wrong. The ops that are
/// replaced stay, without users.
bool rewrite(mlir::pdl::PatternOp pattern, const Match &match, std::string &miss);

} // namespace nc
