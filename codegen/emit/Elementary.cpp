// The elementary functions of `Maths`, over the whole range of f32.
//
// A CPU's arithmetic reads and writes denormal numbers as zero. These functions get at them through
// their bits, which count steps of 2^-149.
#include "codegen/emit/Maths.h"

#include <bit>
#include <numbers>

namespace Intrinsic = llvm::Intrinsic;

namespace nc {

using Value = llvm::Value;

/// Adding one of these to a small number leaves the nearest integer in the low bits of the sum.
constexpr double IntegerMagic = 0x1.8p23, WideIntegerMagic = 0x1.8p52;
constexpr double HalfLn2 = 0.35;
/// Of the smallest normal number.
constexpr int32_t NormalBits = 0x00800000;
/// Below this, exp is less than 2^-125, and so a whole number of the denormals' steps.
constexpr double DenormalExponent = -86.7;

static llvm::Type *typeLike(Value *x, llvm::Type *element) {
  return x->getType()->getWithNewType(element);
}

/// Clamps, and lets a NaN through.
Value *Maths::limit(Value *x, double low, double high) {
  x = code.CreateSelect(code.CreateFCmpOGT(like(x, low), x), like(x, low), x);
  return code.CreateSelect(code.CreateFCmpOLT(like(x, high), x), like(x, high), x);
}

//===--- Denormal numbers ---===//

Value *Maths::magnitudeBits(Value *x) { return code.CreateAnd(bitsOf(x), INT32_MAX); }

Value *Maths::isBelowNormal(Value *x) {
  Value *bits = magnitudeBits(x);
  return code.CreateICmpSLT(bits, like(bits, NormalBits));
}

/// 2^150 times a denormal, and any other number as it is.
Value *Maths::scaleUpDenormal(Value *x) {
  Value *size = code.CreateSIToFP(code.CreateShl(bitsOf(x), 1), x->getType());
  return code.CreateSelect(isBelowNormal(x), code.CreateCopySign(size, x), x);
}

/// In place of a denormal, a tiny normal number of its sign.
Value *Maths::raiseDenormal(Value *x) {
  Value *raised = code.CreateBitCast(code.CreateOr(bitsOf(x), NormalBits), x->getType());
  return code.CreateSelect(code.CreateAnd(isBelowNormal(x), code.CreateIsNotNull(magnitudeBits(x))),
                           raised, x);
}

/// The f32 nearest to steps * 2^-149, for 0 <= steps <= 2^24.
Value *Maths::denormalOf(Value *steps) {
  Value *bits = code.CreateFPToSI(code.CreateUnaryIntrinsic(Intrinsic::roundeven, steps),
                                  typeLike(steps, code.getInt32Ty()));
  return code.CreateBitCast(bits, typeLike(steps, code.getFloatTy()));
}

/// For a function that rounds to x near 0, this keeps a denormal and the sign of a zero.
Value *Maths::identityNearZero(Value *x, Value *elsewhere) {
  Value *size = code.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  return code.CreateSelect(code.CreateFCmpOLT(size, like(x, 0x1p-13)), x, elsewhere);
}

Value *Maths::sqrt(Value *x) {
  return code.CreateFMul(code.CreateUnaryIntrinsic(Intrinsic::sqrt, scaleUpDenormal(x)),
                         code.CreateSelect(isBelowNormal(x), like(x, 0x1p-75), like(x, 1)));
}

//===--- Exponentials ---===//

/// With x = n ln 2 + r for the nearest n, gives 2^(n + bias) and r.
std::pair<Value *, Value *> Maths::splitExponent(Value *x, Value *bias) {
  constexpr double Ln2High = 0x1.62e4p-1;
  Value *magic = code.CreateFAdd(bias, like(x, IntegerMagic + 127));
  Value *sum = fma(x, like(x, std::numbers::log2e), magic);
  Value *n = code.CreateFSub(sum, magic);
  Value *r = fma(n, like(x, Ln2High - std::numbers::ln2), fma(n, like(x, -Ln2High), x));
  return {code.CreateBitCast(code.CreateShl(bitsOf(sum), 23), x->getType()), r};
}

/// 2 exp(r). The power is halved in turn, so that n = 128 can still give a finite result.
static const Polynomial &doubledExp() {
  static const Polynomial Doubled =
      fitPolynomial([](double r) { return 2 * std::exp(r); }, -HalfLn2, HalfLn2, 12);
  return Doubled;
}

Value *Maths::exp(Value *x, double bound) {
  if (bound > 0 && bound < 2) {
    Polynomial direct = fitPolynomial([](double r) { return std::exp(r); }, -bound, bound, 10);
    // A constant would hide a NaN.
    if (direct.size() > 1)
      return evaluate(direct, x);
  }
  // At the lower limit the power's bits are all zero.
  auto [power, r] = splitExponent(bound < 80 ? x : limit(x, -87.3, 89), like(x, -1));
  return code.CreateFMul(evaluate(doubledExp(), r), power);
}

Value *Maths::expToDenormals(Value *x) {
  Value *isTiny = code.CreateFCmpOLT(x, like(x, DenormalExponent));
  auto [power, r] =
      splitExponent(limit(x, -105, 89), code.CreateSelect(isTiny, like(x, 148), like(x, -1)));
  Value *result = code.CreateFMul(evaluate(doubledExp(), r), power);
  return code.CreateSelect(isTiny, denormalOf(result), result);
}

Value *Maths::sigmoid(Value *x) {
  Value *e = expToDenormals(code.CreateFNeg(code.CreateUnaryIntrinsic(Intrinsic::fabs, x)));
  Value *above = code.CreateSelect(code.CreateFCmpOLT(x, like(x, 0)), e, like(x, 1));
  return code.CreateSelect(code.CreateFCmpOLT(x, like(x, DenormalExponent)), e,
                           code.CreateFDiv(above, code.CreateFAdd(e, like(x, 1))));
}

/// f(sqrt(u)) / sqrt(u), which is smooth in u for an odd f.
static auto oddPart(double (*f)(double)) {
  return [f](double u) {
    double x = std::sqrt(std::max(u, 1e-30));
    return f(x) / x;
  };
}

/// (exp(r) - 1) / r
static double expSlope(double r) { return std::abs(r) < 1e-12 ? 1 : std::expm1(r) / r; }

Value *Maths::tanh(Value *x, double bound) {
  if (bound > 0 && bound < 2) {
    Polynomial direct = fitPolynomial(oddPart(std::tanh), 0, bound * bound, 10);
    if (!direct.empty())
      return code.CreateFMul(x, evaluate(direct, code.CreateFMul(x, x)));
  }
  // tanh x = e / (e + 2) for e = exp(2x) - 1, which is formed without cancellation near 0.
  static const Polynomial Slope = fitPolynomial(expSlope, -HalfLn2, HalfLn2, 12);
  auto [power, r] = splitExponent(limit(code.CreateFAdd(x, x), -20, 20), like(x, 0));
  Value *e = fma(code.CreateFMul(power, r), evaluate(Slope, r), code.CreateFSub(power, like(x, 1)));
  return code.CreateFDiv(e, code.CreateFAdd(e, like(x, 2)));
}

Value *Maths::erf(Value *x) {
  static const Polynomial Near = fitPolynomial(oddPart(std::erf), 0, 1, 14);
  static const Polynomial Far =
      fitPolynomial([](double t) { return std::log(std::erfc(t + 2.5)); }, -1.5, 1.5, 14);
  Value *size = code.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value *tail = exp(evaluate(Far, code.CreateFSub(limit(size, 1, 4), like(x, 2.5))), 20);
  Value *near = code.CreateFMul(size, evaluate(Near, code.CreateFMul(x, x)));
  return code.CreateCopySign(code.CreateSelect(code.CreateFCmpULT(size, like(x, 1)), near,
                                               code.CreateFSub(like(x, 1), tail)),
                             x);
}

//===--- Logarithms and powers ---===//

/// Gives n and a factor between sqrt(1/2) and sqrt(2), with x = 2^n * factor, for a normal x > 0.
std::pair<Value *, Value *> Maths::splitMantissa(Value *x) {
  Value *bits = bitsOf(x);
  Value *lowest = like(bits, std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2));
  Value *n = code.CreateAShr(code.CreateSub(bits, lowest), 23);
  Value *factor = code.CreateBitCast(code.CreateSub(bits, code.CreateShl(n, 23)), x->getType());
  return {code.CreateSIToFP(n, x->getType()), factor};
}

/// The logarithm of zero, infinity, NaN and negative numbers.
Value *Maths::logOfEnds(Value *x, Value *elsewhere) {
  Value *result = code.CreateSelect(code.CreateFCmpOEQ(x, like(x, INFINITY)), x, elsewhere);
  result = code.CreateSelect(code.CreateFCmpOEQ(x, like(x, 0)), like(x, -INFINITY), result);
  return code.CreateSelect(code.CreateFCmpULT(x, like(x, 0)), like(x, NAN), result);
}

Value *Maths::log(Value *x) {
  // log(1 + f) = f + f^2 * curve(f), in which the exact f hides most of the polynomial's error.
  static const Polynomial Curve = fitPolynomial(
      [](double f) { return std::abs(f) < 1e-6 ? f / 3 - 0.5 : (std::log1p(f) - f) / (f * f); },
      -0.293, 0.415, 14, 0x1p-22);
  auto [n, factor] = splitMantissa(x);
  Value *f = code.CreateFSub(factor, like(x, 1));
  Value *ofFactor = fma(code.CreateFMul(f, f), evaluate(Curve, f), f);
  return logOfEnds(x, fma(n, like(x, std::numbers::ln2), ofFactor));
}

Value *Maths::logOfAny(Value *x) {
  return code.CreateFSub(
      log(scaleUpDenormal(x)),
      code.CreateSelect(isBelowNormal(x), like(x, 150 * std::numbers::ln2), like(x, 0)));
}

/// exp2(y log2 size) in f64, within 2^-30 before it is rounded: a power that f32 holds is exact.
Value *Maths::powOfMagnitude(Value *size, Value *y) {
  // log2 m = 2 atanh(s) / ln 2 for s = (m - 1) / (m + 1).
  static const Polynomial Log =
      fitPolynomial([](double u) { return oddPart(std::atanh)(u) * 2 * std::numbers::log2e; }, 0,
                    0.0295, 10, 0x1p-39);
  static const Polynomial Slope =
      fitPolynomial([](double r) { return expSlope(r * std::numbers::ln2) * std::numbers::ln2; },
                    -0.5, 0.5, 10, 0x1p-30);
  auto widen = [&](Value *x) { return code.CreateFPExt(x, typeLike(x, code.getDoubleTy())); };
  Value *scaled = scaleUpDenormal(size);
  auto [n, factor] = splitMantissa(scaled);
  n = code.CreateFSub(n, code.CreateSelect(isBelowNormal(size), like(n, 150), like(n, 0)));
  Value *m = widen(factor);
  Value *one = like(m, 1);
  Value *s = code.CreateFDiv(code.CreateFSub(m, one), code.CreateFAdd(m, one));
  Value *log2 = fma(s, evaluate(Log, code.CreateFMul(s, s)), widen(logOfEnds(scaled, n)));
  Value *exponent = limit(code.CreateFMul(widen(y), log2), -200, 200);

  Value *magic = like(m, WideIntegerMagic + 1023);
  Value *sum = code.CreateFAdd(exponent, magic);
  Value *r = code.CreateFSub(exponent, code.CreateFSub(sum, magic));
  Value *bits = code.CreateShl(code.CreateBitCast(sum, typeLike(sum, code.getInt64Ty())), 52);
  Value *power =
      code.CreateFMul(fma(r, evaluate(Slope, r), one), code.CreateBitCast(bits, m->getType()));
  Value *result = code.CreateFPTrunc(power, y->getType());
  if (!code.flushesDenormals())
    return result;
  return code.CreateSelect(isBelowNormal(result),
                           denormalOf(code.CreateFMul(power, like(m, 0x1p149))), result);
}

Value *Maths::pow(Value *x, Value *y) {
  auto equals = [&](Value *a, double b) { return code.CreateFCmpOEQ(a, like(a, b)); };
  auto isFraction = [&](Value *a) {
    return code.CreateFCmpUNE(code.CreateUnaryIntrinsic(Intrinsic::floor, a), a);
  };
  y = raiseDenormal(y);
  Value *size = code.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value *result = code.CreateSelect(code.CreateOr(equals(y, 0), equals(size, 1)), like(x, 1),
                                    powOfMagnitude(size, y));
  Value *isOdd =
      code.CreateAnd(code.CreateNot(isFraction(y)), isFraction(code.CreateFMul(y, like(y, 0.5))));
  result = code.CreateSelect(isOdd, code.CreateCopySign(result, x), result);
  Value *isNegative = code.CreateAnd(code.CreateFCmpOLT(scaleUpDenormal(x), like(x, 0)),
                                     code.CreateFCmpOGT(x, like(x, -INFINITY)));
  return code.CreateSelect(code.CreateAnd(isNegative, isFraction(y)), like(x, NAN), result);
}

//===--- Sine and cosine ---===//

/// Counts an angle in quarter turns, as a whole number, of which only the last two bits are right,
/// and a rest from -1/2 to 1/2. Both are f64.
std::pair<Value *, Value *> Maths::splitAngle(Value *x, double bound) {
  // 2 / pi in pieces of 28 bits, whose products with an f32 are exact (Payne and Hanek).
  static constexpr std::array Pieces{0xA2F9836p-28,  0xE4E4415p-56,  0x29FC275p-84, 0x7D1F534p-112,
                                     0xDDC0DB6p-140, 0x295993Cp-168, 0x439041Fp-196};
  auto round = [&](Value *a) { return code.CreateUnaryIntrinsic(Intrinsic::roundeven, a); };
  auto widen = [&](Value *a) { return code.CreateFPExt(a, typeLike(a, code.getDoubleTy())); };
  constexpr double Large = 0x1p24;
  Value *isLarge = bound < Large ? nullptr
                                 : code.CreateFCmpOGE(code.CreateUnaryIntrinsic(Intrinsic::fabs, x),
                                                      like(x, Large));
  Value *small = widen(isLarge ? code.CreateSelect(isLarge, like(x, 0), x) : x);
  Value *whole = round(code.CreateFMul(small, like(small, 2 / std::numbers::pi)));
  Value *rest = fma(small, like(small, Pieces[1] + Pieces[2]),
                    fma(small, like(small, Pieces[0]), code.CreateFNeg(whole)));
  if (!isLarge)
    return {whole, rest};

  // Only a vector with a large angle enters the loop, which leaves its other lanes as they are.
  Value *any = x->getType()->isVectorTy() ? code.CreateOrReduce(isLarge) : isLarge;
  Code::Values split =
      code.loop(code.number(0), code.CreateSelect(any, code.number(Pieces.size()), code.number(0)),
                1, {whole, rest}, [&](Value *counter, const Code::Values &before) -> Code::Values {
                  Value *piece = llvm::ConstantFP::get(code.getDoubleTy(), Pieces[0]);
                  for (int64_t i = 1; i < std::ssize(Pieces); ++i)
                    piece = code.CreateSelect(code.CreateICmpSGE(counter, code.number(i)),
                                              like(piece, Pieces[i]), piece);
                  Value *term = code.CreateFMul(widen(code.CreateSelect(isLarge, x, like(x, 0))),
                                                any == isLarge ? piece : code.widen(piece));
                  term = fma(round(code.CreateFMul(term, like(term, 0.25))), like(term, -4), term);
                  Value *sum = code.CreateFAdd(before[1], term);
                  Value *carry = code.CreateSelect(isLarge, round(sum), like(sum, 0));
                  return {code.CreateFAdd(before[0], carry), code.CreateFSub(sum, carry)};
                });
  return {split[0], split[1]};
}

/// sin(x + quarterTurns * pi / 2)
Value *Maths::sine(Value *x, int quarterTurns, double bound) {
  static const Polynomial Sine = fitPolynomial(oddPart(std::sin), 0, 0.62, 12);
  static const Polynomial Cosine =
      fitPolynomial([](double u) { return std::cos(std::sqrt(u)); }, 0, 0.62, 12);
  auto [whole, rest] = splitAngle(x, bound);
  Value *r =
      code.CreateFPTrunc(code.CreateFMul(rest, like(rest, std::numbers::pi / 2)), x->getType());
  Value *sum = code.CreateFAdd(whole, like(whole, WideIntegerMagic + quarterTurns));
  Value *quarter = code.CreateBitCast(sum, typeLike(x, code.getInt64Ty()));
  auto has = [&](uint64_t bit) { return code.CreateIsNotNull(code.CreateAnd(quarter, bit)); };
  Value *square = code.CreateFMul(r, r);
  Value *result = code.CreateSelect(has(1), evaluate(Cosine, square),
                                    code.CreateFMul(r, evaluate(Sine, square)));
  return code.CreateSelect(has(2), code.CreateFNeg(result), result);
}

} // namespace nc
