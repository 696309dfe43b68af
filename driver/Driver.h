// The one driver: loads a model, and strings the stages of a compile together.
#pragma once

#include "codegen/Targets.h"
#include "driver/CompileOptions.h"
#include "driver/Stopwatch.h"

#include <functional>
#include <memory>

namespace nc {

class Model;
struct ModelConfig;

/// Sees the whole module after a pass. `pass` is the name that ncc-opt knows it by.
using PassHook = std::function<void(llvm::StringRef pass, mlir::ModuleOp module)>;

/// Whether an artifact needs the text of its module, which takes time to print.
enum class Source : uint8_t { Omit, Keep };

/// Throws if the options name no target.
const TargetInfo &targetOf(const CompileOptions &options);

/// Owns the MLIR context, and so must outlive the modules that it hands out. Its methods throw
/// nc::Error.
class Driver {
public:
  /// `stopwatch` holds the time that has gone into the compile so far.
  explicit Driver(CompileOptions options, const Stopwatch &stopwatch = {});
  ~Driver();

  mlir::MLIRContext &context();
  const CompileOptions &options() const;
  /// Of the model that was loaded last, which the passes below apply.
  const ModelConfig &config() const;
  const TargetInfo &target() const;
  const Backend &backend();
  Stopwatch &stopwatch();
  /// The remarks printed so far.
  llvm::ArrayRef<std::string> remarks() const;
  /// The rules of rule files that are not disabled, and have rewritten nothing so far.
  std::vector<std::string> unfiredRules() const;
  /// Whether the pass applies rule files, or comes from a plugin.
  bool isUsersPass(llvm::StringRef pass) const;

  /// Gives the verified module of a preset, a config, a .mlir or a .ncx, with the settings applied
  /// and only the entries that the options name.
  mlir::OwningOpRef<mlir::ModuleOp> load(const std::string &model);
  mlir::OwningOpRef<mlir::ModuleOp> load(const Model &model);

  /// Runs the passes on `module` in place; on a dump, those that are left. `afterPass` must not
  /// throw.
  void lower(mlir::ModuleOp module, const PassHook &afterPass = {});
  /// Runs only the passes that the interpreter needs.
  void lowerForReference(mlir::ModuleOp module);

  /// Brings a module to its config's batch size, for which it inlines calls. Shows nothing.
  void resize(mlir::ModuleOp module);

  /// The code of a lowered module, without its source.
  Artifact generate(mlir::ModuleOp module);
  /// The code of lowered kernels as text.
  std::string print(llvm::ArrayRef<mlir::func::FuncOp> kernels, CodeText kind = CodeText::Assembly);

  /// `lower` and then `generate`.
  Artifact compile(mlir::ModuleOp module, const PassHook &afterPass = {});

  /// `load` and then `compile`, unless the cache holds the result.
  Artifact build(const Model &model, Source source);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace nc
