// Conversions between f32 and FP8 in integer instructions, for targets that have none for them.
#pragma once

#include "codegen/emit/Code.h"
#include "dialect/ir/Narrow.h"

namespace nc {

/// Rounds to the nearest even and saturates; a NaN stays one. The result is held in an i8.
llvm::Value *narrowToFp8(Code &code, const Fp8Format &format, llvm::Value *x);
/// Takes what `narrowToFp8` gives, which is never an infinity.
llvm::Value *widenFp8(Code &code, const Fp8Format &format, llvm::Value *x);

} // namespace nc
