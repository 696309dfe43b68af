// Picks the kind of a kernel's schedule, and with it the generation of GPU that serves it.
#pragma once

#include "codegen/ptx/common/KernelBuilder.h"

namespace nc::ptx {

/// Makes all decisions for a kernel, and builds its phases if the builder has a module.
void buildKernel(KernelBuilder &builder);

} // namespace nc::ptx
