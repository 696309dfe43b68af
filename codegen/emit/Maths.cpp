#include "codegen/emit/Maths.h"

#include "codegen/emit/Fp8.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Rounding.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::isa;
using mlir::Operation;
namespace Intrinsic = llvm::Intrinsic;

namespace nc {

using Value = llvm::Value;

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
  if (isa<AddOp, SubOp>(op) && typeOf(op->getResult(0)).getElementType().isF32() &&
      !roundsAsWritten(op))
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

/// Also knows the angle of a normal draw, 2 pi times a uniform number, which `init` has many of.
static double angleBound(Operation *op, double known) {
  auto product = op->getOperand(0).getDefiningOp<MulOp>();
  if (!product || !product.getLhs().getDefiningOp<RandomOp>())
    return known;
  return std::abs(splatValue(product.getRhs()).value_or(known));
}

bool Maths::servesComposite(Operation *op) {
  return op->hasAttr(attr::Origin) || op->getParentOp()->hasTrait<Composite>();
}

Value *Maths::apply(Operation *op, ArrayRef<Value *> inputs, double bound) {
  // One key serves all lanes.
  if (isa<RandomAtOp>(op) && !inputs[0]->getType()->isVectorTy() &&
      !inputs[1]->getType()->isVectorTy())
    return random(inputs[0], inputs[1], inputs[2]);
  llvm::SmallVector<Value *, 3> in(inputs);
  if (llvm::any_of(in, [](Value *input) { return input->getType()->isVectorTy(); }))
    for (Value *&input : in)
      input = code.widen(input);
  Value *x = in[0];
  Value *y = in.size() > 1 ? in[1] : nullptr;

  if (Value *own = code.native(op, in, bound))
    return own;
  if (isa<RandomAtOp>(op))
    return random(x, y, in[2]);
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
  bool keepsDenormals = !servesComposite(op);
  // Where arithmetic flushes, it also gives no denormal.
  bool mayMisread = keepsDenormals && code.flushesDenormals() &&
                    !llvm::isa_and_nonnull<AddOp, SubOp, MulOp, DivOp, MaxOp, MinOp, ReduceOp>(
                        op->getOperand(0).getDefiningOp());
  auto root = [&] { return mayMisread ? sqrt(x) : call(Intrinsic::sqrt); };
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
      .Case([&](ExpOp) { return keepsDenormals ? expToDenormals(x) : exp(x, bound); })
      .Case([&](LogOp) {
        return keepsDenormals && !op->getOperand(0).getDefiningOp<RandomOp>() ? logOfAny(x)
                                                                              : log(x);
      })
      .Case([&](TanhOp) {
        Value *result = tanh(x, bound);
        return keepsDenormals && std::isinf(bound) ? identityNearZero(x, result) : result;
      })
      .Case([&](SigmoidOp) { return sigmoid(x); })
      .Case([&](ErfOp) {
        if (!mayMisread)
          return erf(x);
        Value *steps = code.CreateSIToFP(magnitudeBits(x), x->getType());
        Value *tiny = denormalOf(code.CreateFMul(steps, like(x, 2 * std::numbers::inv_sqrtpi)));
        return code.CreateSelect(isBelowNormal(x), code.CreateCopySign(tiny, x), erf(x));
      })
      .Case([&](SqrtOp) { return root(); })
      .Case([&](RsqrtOp) { return code.CreateFDiv(like(x, 1), root()); })
      .Case([&](SinOp) { return identityNearZero(x, sine(x, 0, angleBound(op, bound))); })
      .Case([&](CosOp) { return sine(x, 1, angleBound(op, bound)); })
      .Case([&](FloorOp) {
        return code.CreateUnaryIntrinsic(Intrinsic::floor, mayMisread ? raiseDenormal(x) : x);
      })
      .Case([&](RoundOp) { return call(Intrinsic::roundeven); })
      .Case([&](StopGradientOp) { return x; })
      .DefaultUnreachable("a pointwise op without code");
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
    return code.CreateIsNotNull(from->isFloatTy() ? magnitudeBits(x) : x);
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

Value *Maths::bitsOf(Value *x) {
  return code.CreateBitCast(x, x->getType()->getWithNewType(code.getInt32Ty()));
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
