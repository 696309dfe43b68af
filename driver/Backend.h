// What the driver needs of a target. A new target is a subclass and a line in `createBackend`.
#pragma once

#include "dialect/Ops.h"
#include "driver/CompileOptions.h"
#include "passes/kernels/KernelPipeline.h"
#include "runtime/format/Artifact.h"

#include <memory>

namespace nc {

class Backend {
public:
  virtual ~Backend() = default;

  /// Everything about the device that can change the code.
  virtual std::string identity() const = 0;
  virtual void configure(KernelPipelineOptions &options) const = 0;
  /// Takes a planned module.
  virtual mlir::FailureOr<Artifact> generate(mlir::ModuleOp module) const = 0;
  /// Adds what is worth its time only in an artifact that is kept.
  virtual void completeForFile(Artifact &artifact) const {}

  /// The kinds of text that `print` writes. The last is the nearest to the machine.
  virtual std::vector<std::string> textKinds() const = 0;
  virtual mlir::FailureOr<std::string> print(llvm::ArrayRef<mlir::func::FuncOp> kernels,
                                             llvm::StringRef kind) const = 0;
};

/// Throws for a target or an architecture that there is no back end for.
std::unique_ptr<Backend> createBackend(const CompileOptions &options);
std::unique_ptr<Backend> createCudaBackend(const CompileOptions &options);

} // namespace nc
