// Makes a whole model of a module whose @forward maps tokens to logits. docs/models.md has the
// rules.
#pragma once

#include "models/Models.h"

namespace nc {

/// The keys of a derived `train_step`, with the values that `given` has for them, or the defaults.
llvm::Expected<Config> trainingConfig(mlir::DictionaryAttr given);
/// Their names.
std::vector<std::string> trainingKeys();

/// An error that says why, unless `deriveEntries` can add `entry` to this verified module.
llvm::Error checkDerivable(mlir::ModuleOp module, llvm::StringRef entry);

/// Adds `entries`, which may be none. With `train_step`, `nc.config` gains every training key.
llvm::Error deriveEntries(mlir::ModuleOp module, llvm::ArrayRef<std::string> entries);

/// Lets ncc-opt run nc-derive-entries.
void registerDeriveEntriesPass();

} // namespace nc
