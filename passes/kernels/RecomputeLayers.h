// Puts nc-recompute-layers into a back end's pipeline.
#pragma once

#include "passes/kernels/KernelPipeline.h"

namespace nc {

/// Adds a back end's passes from primitives up to nc-plan.
using AddPlanning = std::function<void(mlir::PassManager &)>;

/// Adds the pass, and then the passes of `addPlanning`, with which it also tries its choices.
void addRecomputingAndPlanning(mlir::PassManager &manager, const KernelPipelineOptions &options,
                               const AddPlanning &addPlanning);

} // namespace nc
