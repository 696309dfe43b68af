#include "codegen/ptx/common/GpuCode.h"

#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::isa;
using llvm::Type;
using llvm::Value;

namespace nc::ptx {

/// Whether the lanes lie side by side, and the first at a multiple of `unit` elements.
static bool isAlignedRun(const Index &index, int64_t unit) {
  auto isLane = [](Index::Term term) { return term.atom->kind == Atom::Lane; };
  return llvm::count_if(index.terms, isLane) == 1 && index.constant % unit == 0 &&
         llvm::all_of(index.terms, [&](Index::Term term) {
           return isLane(term) ? term.factor == 1
                               : term.atom->kind == Atom::Scalar && term.factor % unit == 0;
         });
}

Index GpuCode::clamp(const Index &index, int64_t max) {
  if (!isAlignedRun(index, lanes) || (max + 1) % lanes != 0)
    return Code::clamp(index, max);
  // A vector lies wholly inside or outside, so it can move as one and stay one load.
  auto [vector, lane] = divide(index, lanes);
  return Code::clamp(vector, max / lanes) * lanes + lane;
}

Code::Values GpuCode::repeat(Int count, const Values &initial,
                             llvm::function_ref<Values(Int, const Values &)> body) {
  // A copy, since the body may write to the list that the caller passed.
  return loop(number(0), CreateSExt(count, getInt64Ty()), 1, Values(initial),
              [&](Value *counter, const Values &carried) {
                return body({*this, CreateTrunc(counter, getInt32Ty())}, carried);
              });
}

void GpuCode::repeat(Int count, llvm::function_ref<void(Int)> body) {
  repeat(count, {}, [&](Int counter, const Values &) {
    body(counter);
    return Values();
  });
}

void GpuCode::guard(Value *condition, llvm::function_ref<void()> body) {
  when(condition ? condition : getTrue(), body);
}

Code::Values GpuCode::changeIf(Value *condition, const Values &values,
                               llvm::function_ref<Values()> change) {
  Values variables;
  for (Value *value : values)
    CreateStore(value, variables.emplace_back(variable(value->getType())));
  guard(condition, [&] {
    for (auto [value, slot] : llvm::zip_equal(change(), variables))
      CreateStore(value, slot);
  });
  Values results;
  for (auto [value, slot] : llvm::zip(values, variables))
    results.push_back(CreateLoad(value->getType(), slot));
  return results;
}

Value *GpuCode::address(Type *element, Value *base, const Index &index, int64_t lane) {
  Index uniform;
  Index scattered;
  int64_t constant = index.constant;
  for (Index::Term term : index.terms) {
    if (term.atom->kind == Atom::Lane)
      constant += term.factor * std::min(lane, term.atom->max);
    else
      (term.atom->kind == Atom::Scalar ? uniform : scattered).terms.push_back(term);
  }
  if (!uniform.terms.empty())
    base = CreateGEP(element, base, valueOf(uniform));
  if (!scattered.terms.empty())
    base = CreateGEP(element, base, CreateExtractElement(valueOf(scattered), lane));
  return constant == 0 ? base : CreateGEP(element, base, number(constant));
}

std::optional<llvm::Align> GpuCode::vectorAlignment(Type *element, Value *base,
                                                    const Index &index) {
  int64_t bytes = lanes * element->getScalarSizeInBits() / 8;
  if (index.mask() || !isAlignedRun(index, lanes) || alignments.lookup(base) < bytes)
    return std::nullopt;
  return llvm::Align(bytes);
}

Value *GpuCode::load(Type *element, Value *base, const Index &index) {
  if (element->isIntegerTy(1))
    return CreateIsNotNull(load(getInt8Ty(), base, index));
  if (!index.varies())
    return CreateLoad(element, address(element, base, index, 0));
  if (std::optional<llvm::Align> align = vectorAlignment(element, base, index))
    return CreateAlignedLoad(vectorOf(element), address(element, base, index, 0), *align);
  // Masked lanes repeat the last one that counts, so they may be read.
  Values elements;
  for (int64_t lane = 0; lane < lanes; ++lane)
    elements.push_back(CreateLoad(element, address(element, base, index, lane)));
  return vectorFrom(elements);
}

void GpuCode::store(Value *value, Value *base, const Index &index) {
  if (value->getType()->isIntOrIntVectorTy(1))
    value = CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  Type *element = value->getType()->getScalarType();
  if (!index.varies()) {
    CreateStore(value, address(element, base, index, 0));
  } else if (std::optional<llvm::Align> align = vectorAlignment(element, base, index)) {
    CreateAlignedStore(widen(value), address(element, base, index, 0), *align);
  } else {
    for (int64_t lane = 0; lane < lanes; ++lane)
      guard(index.mask() ? CreateExtractElement(index.mask(), lane) : nullptr, [&] {
        CreateStore(CreateExtractElement(widen(value), lane), address(element, base, index, lane));
      });
  }
}

Value *GpuCode::moved(Value *pointer, Int count, int64_t bytes) {
  return CreatePtrAdd(pointer, times(CreateZExt(count, getInt64Ty()), bytes));
}

static std::string vectorSuffix(size_t count) {
  return (count > 1 ? ".v" + std::to_string(count) : "") + ".b32";
}

Code::Values GpuCode::loadShared(Type *element, Int address, unsigned count) {
  return instruction("ld.shared" + vectorSuffix(count) + " " +
                         (count > 1 ? operands(0, count) : "$0") + ", [$" + llvm::Twine(count) +
                         "];",
                     {address}, llvm::SmallVector<Type *>(count, element));
}

void GpuCode::storeShared(Int address, ArrayRef<Value *> values) {
  Values inputs{address};
  llvm::append_range(inputs, values);
  instruction("st.shared" + vectorSuffix(values.size()) + " [$0], " +
                  (values.size() > 1 ? operands(1, values.size()) : "$1") + ";",
              inputs);
}

Value *GpuCode::foldLanes(Value *value, int64_t width,
                          llvm::function_ref<Value *(Value *, Value *)> merge, Value *members) {
  for (int64_t distance = width / 2; distance > 0; distance /= 2)
    value = merge(value,
                  instruction("shfl.sync.bfly.b32 $0, $1, " + llvm::Twine(distance) + ", 31, $2;",
                              {value, members ? members : integer(-1)}, value->getType())[0]);
  return value;
}

Value *GpuCode::packBf16(Value *low, Value *high) {
  return compute("cvt.rn.bf16x2.f32 $0, $1, $2;", {high, low}, getInt32Ty());
}

Value *GpuCode::vectorFrom(ArrayRef<Value *> elements) {
  Value *vector =
      llvm::PoisonValue::get(llvm::FixedVectorType::get(elements[0]->getType(), elements.size()));
  for (auto [lane, element] : llvm::enumerate(elements))
    vector = CreateInsertElement(vector, element, lane);
  return vector;
}

Value *GpuCode::eachLane(llvm::StringRef opcode, Value *x) {
  if (!x->getType()->isVectorTy())
    return compute(opcode + " $0, $1;", x, getFloatTy());
  Values results;
  for (int64_t lane = 0; lane < lanes; ++lane)
    results.push_back(eachLane(opcode, CreateExtractElement(x, lane)));
  return vectorFrom(results);
}

/// Whether the op's input is a multiple of a bf16 number, or a score of bf16 operands. An error of
/// one in 2^11 is then smaller than that of the input.
static bool hasBf16Noise(mlir::Operation *op) {
  if (auto reads = op->getParentOp()->getAttrOfType<PrecisionAttr>("reads"))
    return reads.getValue() == Precision::BF16;
  mlir::Value value = stripReshapes(op->getOperand(0));
  while (llvm::isa_and_nonnull<MulOp, DivOp>(value.getDefiningOp()) &&
         splatValue(value.getDefiningOp()->getOperand(1)))
    value = stripReshapes(value.getDefiningOp()->getOperand(0));
  return widenedBy(value) != nullptr;
}

Value *GpuCode::native(mlir::Operation *op, ArrayRef<Value *> inputs, double bound) {
  Value *x = inputs[0];
  auto like = [&](double number) { return Maths::like(x, number); };
  // 1 / (1 + exp(factor * y))
  auto logistic = [&](Value *y, double factor) {
    Value *power = exp2(CreateFMul(y, like(factor * std::numbers::log2e)));
    return eachLane("rcp.approx.ftz.f32", CreateFAdd(power, like(1)));
  };
  // Rounding the exponent costs a unit in the last place for each unit of |x|.
  auto isRough = [&] { return Maths::servesComposite(op) || hasBf16Noise(op); };
  if (isa<ExpOp>(op) && isRough())
    return exp2(CreateFMul(x, like(std::numbers::log2e)));
  if (isa<SigmoidOp>(op) && isRough())
    return logistic(x, -1);
  if (isa<RsqrtOp>(op))
    return eachLane("rsqrt.approx.f32", x);
  if (isa<TanhOp>(op) && hasBf16Noise(op))
    return eachLane("tanh.approx.f32", x);
  // Below this the quotient cancels, and the shared polynomial is short.
  constexpr double SmallTanh = 0.55;
  if (isa<TanhOp>(op) && bound > SmallTanh) {
    Maths maths(*this);
    Value *size = CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
    return CreateSelect(CreateFCmpOLT(size, like(SmallTanh)), maths.apply(op, inputs, SmallTanh),
                        maths.fma(logistic(x, 2), like(-2), like(1)));
  }
  if (isa<ConvertOp>(op) && typeOf(op->getResult(0)).getElementType().isBF16() &&
      x->getType()->isFPOrFPVectorTy() && target.isAmpereOrLater()) {
    if (!x->getType()->isVectorTy())
      return CreateTrunc(packBf16(x, x), getInt16Ty());
    Values pairs;
    for (int64_t lane = 0; lane < lanes; lane += 2)
      pairs.push_back(packBf16(CreateExtractElement(x, lane), CreateExtractElement(x, lane + 1)));
    return CreateBitCast(vectorFrom(pairs), vectorOf(getInt16Ty()));
  }
  if (const Fp8Format *format = fp8FormatOf(op->getResult(0)); format && target.hasFp8()) {
    bool isVector = x->getType()->isVectorTy();
    Values elements;
    for (int64_t lane = 0; lane < lanes; ++lane)
      elements.push_back(isVector ? CreateExtractElement(x, lane) : x);
    std::string pair = "cvt.rn.satfinite." + format->name.str() + "x2.f32";
    Value *word = compute("{ .reg .b16 low, high; " + pair + " low, $2, $1; " + pair +
                              " high, $4, $3; mov.b32 $0, {low, high}; }",
                          elements, getInt32Ty());
    return isVector ? CreateBitCast(word, vectorOf(getInt8Ty())) : CreateTrunc(word, getInt8Ty());
  }
  return nullptr;
}

std::string GpuCode::operands(size_t first, size_t count) {
  std::string text;
  for (size_t number = first; number < first + count; ++number)
    text += (text.empty() ? "{$" : ", $") + std::to_string(number);
  return text + "}";
}

static const char *constraintOf(Type *type) {
  if (type->isFloatTy())
    return "f";
  if (type->isIntegerTy(1))
    return "b";
  return type->isIntegerTy(32) ? "r" : "l";
}

Code::Values GpuCode::assembly(const llvm::Twine &text, ArrayRef<Value *> inputs,
                               ArrayRef<Type *> results, bool ordered) {
  llvm::SmallVector<std::string> constraints;
  llvm::SmallVector<Type *> parameters;
  for (Type *type : results)
    constraints.push_back(std::string("=") + constraintOf(type));
  for (Value *input : inputs)
    constraints.emplace_back(constraintOf(parameters.emplace_back(input->getType())));
  if (ordered)
    constraints.emplace_back("~{memory}");
  Type *result = results.empty()       ? getVoidTy()
                 : results.size() == 1 ? results[0]
                                       : llvm::StructType::get(getContext(), results);
  auto *type = llvm::FunctionType::get(result, parameters, false);
  llvm::CallInst *call = CreateCall(
      type, llvm::InlineAsm::get(type, text.str(), llvm::join(constraints, ","), ordered), inputs);
  call->setDoesNotThrow();
  if (ordered) {
    call->setConvergent();
  } else {
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
  }
  Values values;
  for (unsigned index = 0; index < results.size(); ++index)
    values.push_back(results.size() == 1 ? call : CreateExtractValue(call, index));
  return values;
}

} // namespace nc::ptx
