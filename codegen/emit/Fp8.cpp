#include "codegen/emit/Fp8.h"

#include "codegen/emit/Maths.h"

using llvm::Value;

namespace nc {

constexpr int F32MantissaBits = 23;
constexpr int F32LeastExponent = -126;
/// Also the NaN of both formats.
constexpr int MagnitudeMask = 0x7f;

/// What an exponent's field is larger by in f32, placed above the format's mantissa.
static int rebias(const Fp8Format &format) {
  return (format.leastExponent - F32LeastExponent) << format.mantissaBits;
}

Value *narrowToFp8(Code &code, const Fp8Format &format, Value *x) {
  llvm::Type *words = x->getType()->getWithNewType(code.getInt32Ty());
  auto real = [&](double number) { return Maths::like(x, number); };
  auto word = [&](int number) { return llvm::ConstantInt::get(words, number); };
  int dropped = F32MantissaBits - format.mantissaBits;
  Value *size = code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  size =
      code.CreateSelect(code.CreateFCmpOLT(size, real(format.largest)), size, real(format.largest));

  Value *bits = code.CreateBitCast(size, words);
  Value *half = code.CreateAdd(code.CreateAnd(code.CreateLShr(bits, dropped), 1),
                               word((1 << (dropped - 1)) - 1));
  Value *normal =
      code.CreateSub(code.CreateLShr(code.CreateAdd(bits, half), dropped), word(rebias(format)));
  // The last bit of this sum is worth one step between subnormal numbers.
  Value *subnormal = code.CreateBitCast(
      code.CreateFAdd(size, real(std::ldexp(1, format.leastExponent + dropped))), words);
  Value *result = code.CreateSelect(
      code.CreateFCmpOLT(size, real(std::ldexp(1, format.leastExponent))), subnormal, normal);

  Value *sign = code.CreateAnd(code.CreateLShr(code.CreateBitCast(x, words), 24), 0x80);
  result =
      code.CreateSelect(code.CreateFCmpUNO(x, x), word(MagnitudeMask), code.CreateOr(result, sign));
  return code.CreateTrunc(result, words->getWithNewBitWidth(8));
}

Value *widenFp8(Code &code, const Fp8Format &format, Value *x) {
  llvm::Type *words = x->getType()->getWithNewBitWidth(32);
  llvm::Type *reals = words->getWithNewType(code.getFloatTy());
  auto word = [&](int number) { return llvm::ConstantInt::get(words, number); };
  x = code.CreateZExt(x, words);
  Value *size = code.CreateAnd(x, MagnitudeMask);
  Value *normal = code.CreateShl(code.CreateAdd(size, word(rebias(format))),
                                 F32MantissaBits - format.mantissaBits);
  // Denormal f32 numbers are flushed, so these cannot take the same way.
  Value *subnormal = code.CreateFMul(
      code.CreateSIToFP(size, reals),
      llvm::ConstantFP::get(reals, std::ldexp(1, format.leastExponent - format.mantissaBits)));
  Value *bits = code.CreateSelect(code.CreateICmpSLT(size, word(1 << format.mantissaBits)),
                                  code.CreateBitCast(subnormal, words), normal);
  bits = code.CreateSelect(code.CreateICmpEQ(size, word(MagnitudeMask)), word(0x7fc00000), bits);
  return code.CreateBitCast(code.CreateOr(bits, code.CreateShl(code.CreateAnd(x, 0x80), 24)),
                            reals);
}

} // namespace nc
