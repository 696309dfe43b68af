#include "codegen/Maths.h"

#include "codegen/Fp8.h"

#include <bit>
#include <numbers>

using llvm::ArrayRef;
using llvm::isa;
using mlir::Operation;
namespace Intrinsic = llvm::Intrinsic;

namespace nc {

using Value = llvm::Value;

/// Adding this to a small number leaves the nearest integer in the low bits of the sum.
constexpr double IntegerMagic = 0x1.8p23;
constexpr double HalfLn2 = 0.35;

llvm::Type *Maths::elementType(mlir::Value tensor) {
  mlir::Type element = typeOf(tensor).getElementType();
  return element.isF32() ? code.getFloatTy() : code.getIntNTy(element.getIntOrFloatBitWidth());
}

static Value *constantOf(llvm::Type *type, double number) {
  if (type->isFPOrFPVectorTy())
    return llvm::ConstantFP::get(type, number);
  return llvm::ConstantInt::get(type, static_cast<int64_t>(number), number < 0);
}

Value *Maths::constant(mlir::Value tensor, double number) {
  return constantOf(elementType(tensor), number);
}

Value *Maths::like(Value *x, double number) { return constantOf(x->getType(), number); }

/// The operand of a sum or difference that is a product used only there.
static std::optional<unsigned> fusedProduct(Operation *op) {
  if (isa<AddOp, SubOp>(op) && typeOf(op->getResult(0)).getElementType().isF32())
    for (unsigned side : {1U, 0U})
      if (auto mul = op->getOperand(side).getDefiningOp<MulOp>(); mul && mul->hasOneUse())
        return side;
  return std::nullopt;
}

llvm::SmallVector<mlir::Value, 3> Maths::inputsOf(Operation *op) {
  std::optional<unsigned> side = fusedProduct(op);
  if (!side)
    return op->getOperands();
  Operation *mul = op->getOperand(*side).getDefiningOp();
  return {mul->getOperand(0), mul->getOperand(1), op->getOperand(1 - *side)};
}

/// Whether a division by a constant may multiply instead: that is exact for a power of two, and one
/// more rounding does not matter to a smooth function.
static std::optional<double> reciprocalOfDivisor(Operation *op) {
  std::optional<double> divisor = splatValue(op->getOperand(1));
  if (!divisor || !(std::abs(*divisor) > 1e-30 && std::abs(*divisor) < 1e30))
    return std::nullopt;
  int exponent = 0;
  bool exact = std::abs(std::frexp(*divisor, &exponent)) == 0.5;
  bool smooth = llvm::all_of(op->getUsers(), llvm::IsaPred<TanhOp, SigmoidOp, ErfOp>);
  return exact || smooth ? std::optional(1 / *divisor) : std::nullopt;
}

Value *Maths::apply(Operation *op, ArrayRef<Value *> inputs, double bound) {
  llvm::SmallVector<Value *, 3> in(inputs);
  if (llvm::any_of(in, [](Value *input) { return input->getType()->isVectorTy(); }))
    for (Value *&input : in)
      input = code.widen(input);
  Value *x = in[0];
  Value *y = in.size() > 1 ? in[1] : nullptr;

  if (Value *own = code.native(op, in, bound))
    return own;
  if (isa<SelectOp>(op))
    return code.CreateSelect(x, y, in[2]);
  if (auto comparison = llvm::dyn_cast<CompareOp>(op))
    return compare(comparison.getPredicate(), x, y);
  if (const Fp8Format *format = fp8FormatOf(op->getResult(0)))
    return narrowToFp8(code, *format, x);
  if (const Fp8Format *format = fp8FormatOf(op->getOperand(0)))
    return widenFp8(code, *format, x);
  if (isa<ConvertOp>(op))
    return convert(x, elementType(op->getResult(0)));
  if (!x->getType()->isFPOrFPVectorTy())
    return applyToIntegers(op, in);
  if (std::optional<unsigned> side = fusedProduct(op)) {
    bool subtracts = isa<SubOp>(op);
    return fma(subtracts && *side == 1 ? code.CreateFNeg(x) : x, y,
               subtracts && *side == 0 ? code.CreateFNeg(in[2]) : in[2]);
  }
  auto call = [&](Intrinsic::ID id) { return code.CreateUnaryIntrinsic(id, x); };
  auto inverse = [&](Value *value) { return code.CreateFDiv(like(x, 1), value); };
  return llvm::TypeSwitch<Operation *, Value *>(op)
      .Case([&](AddOp) { return code.CreateFAdd(x, y); })
      .Case([&](SubOp) { return code.CreateFSub(x, y); })
      .Case([&](MulOp) { return code.CreateFMul(x, y); })
      .Case([&](DivOp) {
        std::optional<double> factor = reciprocalOfDivisor(op);
        return factor ? code.CreateFMul(x, like(x, *factor)) : code.CreateFDiv(x, y);
      })
      .Case([&](MaxOp) { return max(x, y); })
      .Case([&](MinOp) { return code.CreateFNeg(max(code.CreateFNeg(x), code.CreateFNeg(y))); })
      .Case([&](PowOp) { return pow(x, y); })
      .Case([&](NegOp) { return code.CreateFNeg(x); })
      .Case([&](AbsOp) { return call(Intrinsic::fabs); })
      .Case([&](ExpOp) { return exp(x, bound); })
      .Case([&](LogOp) { return log(x); })
      .Case([&](TanhOp) { return tanh(x, bound); })
      .Case(
          [&](SigmoidOp) { return inverse(code.CreateFAdd(exp(code.CreateFNeg(x)), like(x, 1))); })
      .Case([&](ErfOp) { return erf(x); })
      .Case([&](SqrtOp) { return call(Intrinsic::sqrt); })
      .Case([&](RsqrtOp) { return inverse(call(Intrinsic::sqrt)); })
      .Case([&](SinOp) { return sine(x, 0); })
      .Case([&](CosOp) { return sine(x, 1); })
      .Case([&](FloorOp) { return call(Intrinsic::floor); })
      .Case([&](RoundOp) { return call(Intrinsic::roundeven); })
      .Case([&](StopGradientOp) { return x; })
      .DefaultUnreachable("a pointwise op without code");
}

Code::Values Maths::apply(mlir::Region &region, ArrayRef<Value *> arguments, const Bounds &bounds) {
  llvm::DenseMap<mlir::Value, Value *> known;
  for (auto [argument, value] : llvm::zip(region.getArguments(), arguments))
    known[argument] = value;
  auto lookup = [&](auto &&values) {
    return Code::Values(llvm::map_range(values, [&](mlir::Value v) { return known.at(v); }));
  };
  for (Operation &op : region.front().without_terminator()) {
    mlir::Value result = op.getResult(0);
    std::optional<double> number = splatValue(result);
    Value *value = number ? constant(result, *number)
                          : apply(&op, lookup(inputsOf(&op)), bounds.of(op.getOperand(0)));
    known[result] = value;
  }
  return lookup(region.front().getTerminator()->getOperands());
}

Value *Maths::applyToIntegers(Operation *op, ArrayRef<Value *> inputs) {
  Value *x = inputs.front();
  Value *y = inputs.back();
  return llvm::TypeSwitch<Operation *, Value *>(op)
      .Case([&](AddOp) { return code.CreateAdd(x, y); })
      .Case([&](SubOp) { return code.CreateSub(x, y); })
      .Case([&](MulOp) { return code.CreateMul(x, y); })
      .Case([&](DivOp) {
        // 0 and -1 are the divisors that can trap, and for both the product is the answer.
        Value *traps = code.CreateICmpULE(code.CreateAdd(y, like(y, 1)), like(y, 1));
        Value *quotient = code.CreateSDiv(x, code.CreateSelect(traps, like(y, 1), y));
        return code.CreateSelect(traps, code.CreateMul(x, y), quotient);
      })
      .Case([&](MaxOp) { return code.most(x, y); })
      .Case([&](MinOp) { return code.least(x, y); })
      .Case([&](NegOp) { return code.CreateNeg(x); })
      .Case([&](AbsOp) { return code.most(x, code.CreateNeg(x)); })
      .Case([&](AndOp) { return code.CreateAnd(x, y); })
      .Case([&](OrOp) { return code.CreateOr(x, y); })
      .Case([&](NotOp) { return code.CreateNot(x); })
      .DefaultUnreachable("an integer op without code");
}

Value *Maths::compare(Predicate predicate, Value *a, Value *b) {
  using P = llvm::CmpInst;
  static constexpr std::array Floats{P::FCMP_OEQ, P::FCMP_UNE, P::FCMP_OLT,
                                     P::FCMP_OLE, P::FCMP_OGT, P::FCMP_OGE};
  static constexpr std::array Integers{P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT,
                                       P::ICMP_SLE, P::ICMP_SGT, P::ICMP_SGE};
  const auto &table = a->getType()->isFPOrFPVectorTy() ? Floats : Integers;
  return code.CreateCmp(table[static_cast<size_t>(predicate)], a, b);
}

Value *Maths::convert(Value *x, llvm::Type *element) {
  llvm::Type *from = x->getType()->getScalarType();
  llvm::Type *to = x->getType()->getWithNewType(element);
  if (from == element)
    return x;
  // A bf16 is held in an i16.
  if (element->isIntegerTy(16))
    return code.CreateTrunc(code.CreateLShr(roundToBf16(x), 16), to);
  if (from->isIntegerTy(16))
    return code.CreateBitCast(
        code.CreateShl(code.CreateZExt(x, to->getWithNewType(code.getInt32Ty())), 16), to);
  if (element->isIntegerTy(1))
    return compare(Predicate::Ne, x, like(x, 0));
  if (from->isIntegerTy(1))
    return code.CreateSelect(x, constantOf(to, 1), constantOf(to, 0));
  if (element->isFloatTy())
    return code.CreateSIToFP(x, to);
  return code.CreateIntrinsic(Intrinsic::fptosi_sat, {to, x->getType()}, {x});
}

Value *Maths::fma(Value *a, Value *b, Value *c) {
  return code.CreateIntrinsic(Intrinsic::fma, {a->getType()}, {a, b, c});
}

Value *Maths::max(Value *a, Value *b) {
  if (!a->getType()->isFPOrFPVectorTy())
    return code.most(a, b);
  if (isa<llvm::Constant>(b))
    std::swap(a, b);
  // One instruction on x86, which gives b for a NaN on either side.
  Value *larger = code.CreateSelect(code.CreateFCmpOGT(a, b), a, b);
  return code.CreateSelect(code.CreateFCmpUNO(a, a), a, larger);
}

Value *Maths::evaluate(const Polynomial &polynomial, Value *x) {
  Value *sum = like(x, polynomial.back());
  for (double coefficient : llvm::drop_begin(llvm::reverse(polynomial)))
    sum = fma(sum, x, like(x, coefficient));
  return sum;
}

/// Clamps, and lets a NaN through.
Value *Maths::limit(Value *x, double low, double high) {
  x = code.CreateSelect(code.CreateFCmpOGT(like(x, low), x), like(x, low), x);
  return code.CreateSelect(code.CreateFCmpOLT(like(x, high), x), like(x, high), x);
}

Value *Maths::bitsOf(Value *x) {
  return code.CreateBitCast(x, x->getType()->getWithNewType(code.getInt32Ty()));
}

/// With x = n ln 2 + r for the nearest n, gives 2^(n + bias) and r.
std::pair<Value *, Value *> Maths::splitExponent(Value *x, int bias) {
  constexpr double Ln2High = 0x1.62e4p-1;
  Value *magic = like(x, IntegerMagic + 127 + bias);
  Value *sum = fma(x, like(x, std::numbers::log2e), magic);
  Value *n = code.CreateFSub(sum, magic);
  Value *r = fma(n, like(x, Ln2High - std::numbers::ln2), fma(n, like(x, -Ln2High), x));
  return {code.CreateBitCast(code.CreateShl(bitsOf(sum), 23), x->getType()), r};
}

Value *Maths::exp(Value *x, double bound) {
  if (bound > 0 && bound < 2) {
    Polynomial direct = fitPolynomial([](double r) { return std::exp(r); }, -bound, bound, 10);
    if (!direct.empty())
      return evaluate(direct, x);
  }
  // The power is halved and the rest doubled, so that n = 128 can still give a finite result. At
  // the lower limit the power's bits are all zero.
  static const Polynomial Doubled =
      fitPolynomial([](double r) { return 2 * std::exp(r); }, -HalfLn2, HalfLn2, 12);
  auto [power, r] = splitExponent(bound < 80 ? x : limit(x, -87.3, 89), -1);
  return code.CreateFMul(evaluate(Doubled, r), power);
}

/// f(sqrt(u)) / sqrt(u), which is smooth in u for an odd f.
static auto oddPart(double (*f)(double)) {
  return [f](double u) {
    double x = std::sqrt(std::max(u, 1e-30));
    return f(x) / x;
  };
}

Value *Maths::tanh(Value *x, double bound) {
  if (bound > 0 && bound < 2) {
    Polynomial direct = fitPolynomial(oddPart(std::tanh), 0, bound * bound, 10);
    if (!direct.empty())
      return code.CreateFMul(x, evaluate(direct, code.CreateFMul(x, x)));
  }
  // tanh x = e / (e + 2) for e = exp(2x) - 1, which is formed without cancellation near 0.
  static const Polynomial Slope = fitPolynomial(
      [](double r) { return std::abs(r) < 1e-12 ? 1 : std::expm1(r) / r; }, -HalfLn2, HalfLn2, 12);
  auto [power, r] = splitExponent(limit(code.CreateFAdd(x, x), -20, 20), 0);
  Value *e = fma(code.CreateFMul(power, r), evaluate(Slope, r), code.CreateFSub(power, like(x, 1)));
  return code.CreateFDiv(e, code.CreateFAdd(e, like(x, 2)));
}

Value *Maths::log(Value *x) {
  static const Polynomial Slope = fitPolynomial(
      [](double f) { return std::abs(f) < 1e-12 ? 1 : std::log1p(f) / f; }, -0.293, 0.415, 14);
  // Splits x into 2^n and a factor between sqrt(1/2) and sqrt(2).
  Value *bits = bitsOf(x);
  Value *lowest = like(bits, std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2));
  Value *n = code.CreateAShr(code.CreateSub(bits, lowest), 23);
  Value *factor = code.CreateBitCast(code.CreateSub(bits, code.CreateShl(n, 23)), x->getType());
  Value *f = code.CreateFSub(factor, like(x, 1));
  Value *result = fma(code.CreateSIToFP(n, x->getType()), like(x, std::numbers::ln2),
                      code.CreateFMul(f, evaluate(Slope, f)));
  result = code.CreateSelect(code.CreateFCmpOEQ(x, like(x, INFINITY)), x, result);
  result = code.CreateSelect(code.CreateFCmpOEQ(x, like(x, 0)), like(x, -INFINITY), result);
  return code.CreateSelect(code.CreateFCmpULT(x, like(x, 0)), like(x, NAN), result);
}

/// sin(x + quarterTurns * pi / 2). The angle is reduced in f64, which holds up to about 1e9.
Value *Maths::sine(Value *x, int quarterTurns) {
  static const Polynomial Sine = fitPolynomial(oddPart(std::sin), 0, 0.62, 12);
  static const Polynomial Cosine =
      fitPolynomial([](double u) { return std::cos(std::sqrt(u)); }, 0, 0.62, 12);
  Value *wide = code.CreateFPExt(x, x->getType()->getWithNewType(code.getDoubleTy()));
  Value *turns = code.CreateFMul(wide, like(wide, 2 / std::numbers::pi));
  Value *whole = code.CreateUnaryIntrinsic(Intrinsic::roundeven, turns);
  Value *r = code.CreateFMul(code.CreateFSub(turns, whole), like(wide, std::numbers::pi / 2));
  r = code.CreateFPTrunc(r, x->getType());
  Value *sum = code.CreateFAdd(whole, like(wide, 0x1.8p52 + quarterTurns));
  Value *quarter = code.CreateBitCast(sum, x->getType()->getWithNewType(code.getInt64Ty()));
  auto has = [&](uint64_t bit) { return code.CreateIsNotNull(code.CreateAnd(quarter, bit)); };
  Value *square = code.CreateFMul(r, r);
  Value *result = code.CreateSelect(has(1), evaluate(Cosine, square),
                                    code.CreateFMul(r, evaluate(Sine, square)));
  return code.CreateSelect(has(2), code.CreateFNeg(result), result);
}

Value *Maths::erf(Value *x) {
  static const Polynomial Near = fitPolynomial(oddPart(std::erf), 0, 1, 14);
  static const Polynomial Far =
      fitPolynomial([](double t) { return std::log(std::erfc(t + 2.5)); }, -1.5, 1.5, 14);
  Value *size = code.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value *tail = exp(evaluate(Far, code.CreateFSub(limit(size, 1, 4), like(x, 2.5))), 20);
  Value *far = code.CreateCopySign(code.CreateFSub(like(x, 1), tail), x);
  Value *near = code.CreateFMul(x, evaluate(Near, code.CreateFMul(x, x)));
  return code.CreateSelect(code.CreateFCmpULT(size, like(x, 1)), near, far);
}

Value *Maths::pow(Value *x, Value *y) {
  auto isWhole = [&](Value *value) {
    return code.CreateFCmpOEQ(code.CreateUnaryIntrinsic(Intrinsic::floor, value), value);
  };
  Value *size = code.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value *result = exp(code.CreateFMul(y, log(size)));
  Value *isOne =
      code.CreateOr(code.CreateFCmpOEQ(y, like(x, 0)), code.CreateFCmpOEQ(x, like(x, 1)));
  Value *ofNegative =
      code.CreateSelect(isWhole(code.CreateFMul(y, like(y, 0.5))), result, code.CreateFNeg(result));
  ofNegative = code.CreateSelect(isWhole(y), ofNegative, like(x, NAN));
  result = code.CreateSelect(code.CreateFCmpOLT(x, like(x, 0)), ofNegative, result);
  return code.CreateSelect(isOne, like(x, 1), result);
}

Value *Maths::roundToBf16(Value *x) {
  Value *bits = bitsOf(x);
  Value *bias = code.CreateAdd(code.CreateAnd(code.CreateLShr(bits, 16), 1), like(bits, 0x7fff));
  // The carry could turn a NaN into a number.
  Value *rounded = code.CreateSelect(code.CreateFCmpUNO(x, x), like(bits, 0x7fc00000),
                                     code.CreateAdd(bits, bias));
  return code.CreateAnd(rounded, like(bits, -0x10000));
}

Value *Maths::random(Value *seed, Value *stream, Value *position) {
  auto fold = [&](Value *x, uint64_t shift) {
    return code.CreateXor(x, code.CreateLShr(x, shift));
  };
  auto mix = [&](Value *x) {
    x = code.CreateMul(fold(x, 16), like(x, 0x7feb352d));
    return fold(code.CreateMul(fold(x, 15), like(x, 0x846ca68b)), 16);
  };
  Value *key = mix(code.CreateAdd(mix(seed), stream));
  if (position->getType()->isVectorTy())
    key = code.widen(key);
  Value *hash = mix(code.CreateXor(mix(code.CreateAdd(position, key)), key));
  Value *whole = convert(code.CreateLShr(hash, 9), code.getFloatTy());
  return fma(whole, like(whole, 0x1p-23), like(whole, 0x1p-24));
}

} // namespace nc
