// The passes that turn a flat graph into planned launches.
#ifndef NC_KERNEL_PASSES_TD
#define NC_KERNEL_PASSES_TD
include "mlir/Pass/PassBase.td"

#endif
