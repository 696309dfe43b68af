// Seeded random arguments for any entry.
#pragma once

#include "dialect/Interpreter.h"

namespace nc {

enum class Signs { Mixed, Positive };

/// The numbers are exact in their types, and depend only on the seed and on each argument's own
/// name, type and attributes.
std::vector<Elements> randomArguments(mlir::func::FuncOp entry, uint64_t seed, Signs signs);

} // namespace nc
