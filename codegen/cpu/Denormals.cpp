#include "codegen/cpu/Denormals.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace nc::cpu {

bool countsOnDenormals(mlir::ModuleOp module) {
  auto visit = [](mlir::Operation *op) {
    mlir::Attribute number = op->getInherentAttr("eps").value_or(nullptr);
    if (auto constant = dyn_cast<ConstantOp>(op); constant && splatValue(constant))
      number = cast<mlir::SplatElementsAttr>(constant.getValue()).getSplatValue<mlir::Attribute>();
    auto real = dyn_cast_if_present<mlir::FloatAttr>(number);
    return real && real.getValue().isDenormal() ? mlir::WalkResult::interrupt()
                                                : mlir::WalkResult::advance();
  };
  return module.walk(visit).wasInterrupted();
}

void keepDenormalsIn(Function &phase) {
  Function *outer =
      Function::Create(phase.getFunctionType(), phase.getLinkage(), "", phase.getParent());
  outer->takeName(&phase);
  outer->setAttributes(phase.getAttributes());
  phase.setLinkage(Function::PrivateLinkage);
  IRBuilder<> code(BasicBlock::Create(phase.getContext(), "", outer));

  // MXCSR is read and written through memory, and FPCR directly.
  bool isX86 = phase.getParent()->getTargetTriple().isX86();
  Value *slot = isX86 ? code.CreateAlloca(code.getInt32Ty()) : nullptr;
  auto write = [&](Value *mode) {
    if (isX86)
      code.CreateStore(mode, slot);
    code.CreateIntrinsic(isX86 ? Intrinsic::ID(Intrinsic::x86_sse_ldmxcsr)
                               : Intrinsic::ID(Intrinsic::aarch64_set_fpcr),
                         {isX86 ? slot : mode});
  };
  Value *saved = nullptr;
  if (isX86) {
    code.CreateIntrinsic(Intrinsic::x86_sse_stmxcsr, {slot});
    saved = code.CreateLoad(code.getInt32Ty(), slot);
  } else {
    saved = code.CreateIntrinsic(Intrinsic::aarch64_get_fpcr, {});
  }
  uint64_t flushBits = isX86 ? 0x8040 : 1 << 24;
  write(code.CreateXor(saved, code.CreateAnd(saved, flushBits)));
  code.CreateCall(&phase, to_vector_of<Value *>(make_pointer_range(outer->args())));
  write(saved);
  code.CreateRetVoid();
}

} // namespace nc::cpu
