// What the driver needs of a target. A new target is a subclass, and a line in Targets.cpp.
#pragma once

#include "codegen/Choices.h"
#include "dialect/Ops.h"
#include "passes/kernels/KernelPipeline.h"
#include "runtime/format/Artifact.h"

#include <memory>

namespace nc {

/// What a user can say of the device.
struct BackendOptions {
  /// The device at hand if empty.
  std::string arch;
  /// The tile of every Hopper matmul; by default each picks its own.
  std::string matmulTile;
  /// The number of threads to divide work for; 0 for as many as this process may use.
  int64_t threads = 0;
};

/// How the entries that decode keep their matrices and caches. See nc-derive-decode.
struct DecodingLayout {
  /// Columns in a panel; 1 transposes, and 0 packs nothing.
  int64_t panelWidth = 0;
  /// Whether what a matmul reads as bf16 is stored so.
  bool bf16 = true;
  bool i16 = false, transposeKeys = false, bf16Cache = false;
};

enum class CodeText : uint8_t { Llvm, Assembly };

class Backend {
public:
  virtual ~Backend() = default;

  /// The --arch that names this device on any machine. Empty for a back end that has no kernels.
  virtual std::string arch() const { return ""; }
  /// Everything about the device that can change the code.
  virtual std::string identity() const = 0;
  /// The memory of one rank's device.
  virtual int64_t memoryBytes() const;
  /// Bytes that the activations of one pass may take, unless the user says otherwise.
  virtual int64_t defaultMemoryBudget() const;
  virtual DecodingLayout decodingLayout() const { return {}; }

  /// Adds the passes from a flat graph to what `generate` takes. They may refer to this back end.
  /// Throws for options that it cannot serve.
  virtual void addPasses(mlir::PassManager &manager,
                         const KernelPipelineOptions &options) const = 0;
  /// Makes the decisions for the kernels of `module`. Null for a back end that has no kernels.
  virtual Scheduler schedulerFor(mlir::ModuleOp module) const { return nullptr; }
  /// The caller fills in the config and the source.
  virtual mlir::FailureOr<Artifact> generate(mlir::ModuleOp module) const = 0;
  /// Adds what is worth its time only in an artifact that is kept.
  virtual void completeForFile(Artifact &artifact) const {}

  /// The code of lowered kernels as one text file.
  virtual mlir::FailureOr<std::string> print(llvm::ArrayRef<mlir::func::FuncOp> kernels,
                                             CodeText kind) const {
    return mlir::failure();
  }

protected:
  /// Adds nc-schedule, which writes what `schedulerFor` decides on each kernel. It comes last,
  /// after nc-plan, so that it can run again on any dump.
  void addSchedulePass(mlir::PassManager &manager, const KernelPipelineOptions &options) const;
};

// Each throws nc::Error for a device that it does not serve.

namespace cpu {
std::unique_ptr<Backend> createBackend(const BackendOptions &options);
}
namespace ptx {
std::unique_ptr<Backend> createBackend(const BackendOptions &options);
}
namespace stablehlo {
/// Its artifact has one launch for each entry, and as `code` their modules, each ended by a NUL.
std::unique_ptr<Backend> createBackend(const BackendOptions &options);
} // namespace stablehlo

} // namespace nc
