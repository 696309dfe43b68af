// What a compile needs of a model's config, whether a family or a module gave it.
#pragma once

#include "dialect/Ops.h"
#include "models/Models.h"
#include "runtime/format/Artifact.h"

#include <array>
#include <map>

namespace nc {

/// The keys that passes apply, which any module may have.
constexpr std::array<llvm::StringRef, 3> CompileKeys = {"batch_size", "micro_batch_size", "dtype"};

/// It belongs to no MLIR context, so a preset has one before it is traced.
struct ModelConfig {
  static ModelConfig of(const Config &config);
  /// Reads a module's `nc.config`. Throws nc::Error for a value that no pass could apply.
  static ModelConfig of(mlir::DictionaryAttr attribute);

  /// Gives the artifact this config, and its hyperparameter arguments the defaults that it names.
  void applyTo(Artifact &artifact) const;

  /// The type that matmuls read, and whether linear layers round to FP8 first.
  Precision precision = Precision::F32;
  bool fp8 = false;
  /// 0 where the config has none.
  int64_t batchSize = 0;
  int64_t microBatchSize = 0;
  /// The default of `train --length`.
  int64_t trainLength = 0;

  /// All of it, as artifacts and checkpoints hold it.
  std::string json = "{}";
  /// The keys that can change the generated code, and their values.
  std::string codeKeys;
  std::map<std::string, double> numbers;
};

/// The module's `nc.config`, which is empty if it has none.
mlir::DictionaryAttr configOf(mlir::ModuleOp module);

/// Whether the module's `train_step` is derived, so that it has the keys of `trainingKeys`.
bool hasDerivedTraining(mlir::ModuleOp module);

/// The config of a built-in family. A hand-written module has none, and any keys that it likes.
std::optional<Config> familyConfig(mlir::DictionaryAttr attribute, const std::string &prefix = "");

} // namespace nc
