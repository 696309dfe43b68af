// The first half of the pipeline: from a model to one flat graph for each entry.
#pragma once

#include "dialect/Ops.h"
#include "mlir/Pass/PassManager.h"

#include <string>
#include <vector>

namespace nc {

struct GraphPipelineOptions {
  /// The entries to keep; none stands for all.
  std::vector<std::string> entries;
  /// The type that matmuls read.
  Precision precision = Precision::F32;
  /// Rules to leave out; "all" stands for every one.
  std::vector<std::string> disabled;
  bool remarks = false;
};

/// Inlines, folds, simplifies, finds tables and raises composites. What `nc.grad` names stays a
/// function.
void addRaisePipeline(mlir::PassManager &manager, const GraphPipelineOptions &options);

/// Follows `addRaisePipeline`: fuses composites, differentiates, simplifies and sets the precision.
void addGradientPipeline(mlir::PassManager &manager, const GraphPipelineOptions &options);

/// The least that the interpreter needs: inlining and autodiff, with nothing raised or simplified.
/// Of the options it reads only `entries`.
void addReferencePipeline(mlir::PassManager &manager, const GraphPipelineOptions &options = {});

} // namespace nc
