// Creates and registers the passes of Passes.td.
#pragma once

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"

namespace nc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace nc
