// Creates and registers nc-derive-decode.
#pragma once

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"

namespace nc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/DecodePasses.h.inc"

} // namespace nc
