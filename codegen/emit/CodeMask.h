// Attention's mask in a kernel's instructions.
#pragma once

#include "codegen/emit/Code.h"
#include "dialect/ir/KeyMask.h"

namespace nc {

/// Signed integers of any one width. A comparison may mix a vector and a scalar.
struct CodeInts {
  using Int = llvm::Value *;
  using Bool = llvm::Value *;

  static Int like(Int x, int64_t number) {
    return llvm::ConstantInt::getSigned(x->getType(), number);
  }
  Int plus(Int a, int64_t b) const { return code.plus(a, b); }
  Int minus(Int a, Int b) const { return code.CreateSub(a, b); }
  Int least(Int a, Int b) const { return code.least(a, b); }
  Int most(Int a, Int b) const { return code.most(a, b); }
  Int pick(Bool condition, Int a, Int b) const { return code.CreateSelect(condition, a, b); }
  Bool less(Int a, Int b) const { return code.CreateICmpSLT(a, asWide(b, a)); }
  Bool atLeast(Int a, Int b) const { return code.CreateICmpSGE(a, asWide(b, a)); }
  Bool reaches(Int a, Int b) const { return atLeast(minus(a, b), like(a, 0)); }
  Bool both(Bool a, Bool b) const { return code.CreateAnd(a, b); }
  Bool either(Bool a, Bool b) const { return code.CreateOr(a, b); }

  Int asWide(Int x, Int other) const { return other->getType()->isVectorTy() ? code.widen(x) : x; }

  Code &code;
};

using CodeMask = KeyMask<CodeInts>;

} // namespace nc
