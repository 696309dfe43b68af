// The passes that turn a model into one flat graph for each entry.
#ifndef NC_GRAPH_PASSES_TD
#define NC_GRAPH_PASSES_TD
include "mlir/Pass/PassBase.td"

#endif
