#include "passes/graph/GraphPipeline.h"

#include "passes/Passes.h"

using namespace mlir;

namespace nc {

template <typename Options> static Options ruleOptions(const GraphPipelineOptions &options) {
  return {.disable = llvm::to_vector(options.disabled), .remarks = options.remarks};
}

static void addInlining(PassManager &manager, const GraphPipelineOptions &options) {
  manager.addPass(createInlinePass({.entries = llvm::to_vector(options.entries)}));
}

void addRaisePipeline(PassManager &manager, const GraphPipelineOptions &options) {
  addInlining(manager, options);
  manager.addPass(createFoldConstantsPass());
  manager.addPass(createUnflattenRowsPass());
  manager.addPass(createSimplifyPass());
  manager.addPass(createTablesPass());
  manager.addPass(createRaisePass(ruleOptions<RaisePassOptions>(options)));
}

void addGradientPipeline(PassManager &manager, const GraphPipelineOptions &options) {
  manager.addPass(createFuseCompositesPass(ruleOptions<FuseCompositesPassOptions>(options)));
  manager.addPass(createAutodiffPass());
  manager.addPass(createSimplifyPass());
  if (options.precision != Precision::F32)
    manager.addPass(createPrecisionPass({.reads = stringifyPrecision(options.precision).str()}));
}

void addReferencePipeline(PassManager &manager, const GraphPipelineOptions &options) {
  addInlining(manager, options);
  manager.addPass(createAutodiffPass());
}

} // namespace nc
