// `--set` on a model that is already a module.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace nc {

/// Writes each KEY=VALUE to `nc.config`, and to the default of the hyperparameter of that name.
/// Throws nc::Error for a key that was fixed when the model `name` was traced or compiled.
void applySettings(mlir::ModuleOp module, const std::string &name,
                   llvm::ArrayRef<std::string> settings, bool isCompiled);

} // namespace nc
