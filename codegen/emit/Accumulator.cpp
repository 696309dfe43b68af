#include "codegen/emit/Accumulator.h"

using llvm::Value;

namespace nc {

Accumulator::Accumulator(Code &code, Reduction kind, llvm::Type *type, int64_t terms)
    : code(code), kind(kind), type(type),
      kept(kind == Reduction::Sum ? typeOfSum(type, terms) : type), variable(code.variable(kept)) {
  code.CreateStore(kept == type ? neutral() : llvm::Constant::getNullValue(kept), variable);
}

llvm::Type *Accumulator::typeOfSum(llvm::Type *type, int64_t terms) {
  if (!type->isFPOrFPVectorTy() || terms <= LongestF32Sum)
    return type;
  return type->getWithNewType(llvm::Type::getDoubleTy(type->getContext()));
}

Value *Accumulator::neutral() const {
  if (kind == Reduction::Sum)
    return llvm::Constant::getNullValue(type);
  return type->isFPOrFPVectorTy() ? llvm::ConstantFP::getInfinity(type, true)
                                  : llvm::ConstantInt::getSigned(type, INT32_MIN);
}

Value *Accumulator::merge(Value *a, Value *b) const {
  if (kind == Reduction::Max)
    return Maths(code).max(a, b);
  return type->isFPOrFPVectorTy() ? code.CreateFAdd(a, b) : code.CreateAdd(a, b);
}

void Accumulator::add(Value *term) {
  if (type->isVectorTy())
    term = code.widen(term);
  if (kept != type)
    term = code.CreateFPExt(term, kept);
  code.CreateStore(merge(term, code.CreateLoad(kept, variable)), variable);
}

Value *Accumulator::total() const {
  Value *value = code.CreateLoad(kept, variable);
  return kept == type ? value : code.CreateFPTrunc(value, type);
}

} // namespace nc
