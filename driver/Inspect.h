// Shows a pipeline at work: --print-ir-after, --dump-dir and each pass's time.
#pragma once

#include "driver/Driver.h"
#include "driver/dump/Dump.h"

#include "mlir/Pass/PassManager.h"

#include <exception>

namespace nc {

class Inspector {
public:
  /// Hooks into `manager`, whose pipeline is complete. Throws if the options name a pass that is
  /// not in it. It shows none of the first `skipped`, and numbers the others from `firstNumber`.
  /// `dumps` may be null.
  Inspector(mlir::PassManager &manager, const CompileOptions &options, Stopwatch &stopwatch,
            PassHook hook, DumpWriter *dumps, size_t skipped, int64_t firstNumber);

  /// Throws what went wrong while the passes ran, when nothing could be thrown.
  void finish() const;

private:
  class Instrumentation;
  void afterPass(llvm::StringRef pass, mlir::ModuleOp module);

  const CompileOptions &options;
  Stopwatch &stopwatch;
  PassHook hook;
  DumpWriter *dumps;
  size_t skipped;
  PipelinePoint point;
  std::exception_ptr error;
};

} // namespace nc
