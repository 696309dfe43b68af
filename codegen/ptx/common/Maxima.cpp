// Absolute values are compared as integers, which takes one instruction and lets a NaN win.
#include "codegen/ptx/common/Maxima.h"

#include "codegen/ptx/common/Team.h"

using llvm::Value;

namespace nc::ptx {

constexpr int64_t FoldThreads = 512;
/// The parts that one block folds.
constexpr int64_t MostParts = 16 * FoldThreads;

void addToMaximum(Phase &phase, Value *term, Memory to) {
  GpuCode &code = phase.code;
  auto *own = llvm::find_if(phase.maxima, [&](const Phase::Maximum &maximum) {
    return maximum.to.pointer == to.pointer;
  });
  if (own == phase.maxima.end()) {
    own = &phase.maxima.emplace_back(Phase::Maximum{to, code.variable(code.getInt32Ty())});
    Code::At at(code, code.top());
    code.CreateStore(code.integer(0), own->variable);
  }
  Value *bits = code.CreateBitCast(term, term->getType()->getWithNewType(code.getInt32Ty()));
  bool isVector = bits->getType()->isVectorTy();
  Value *most = code.CreateLoad(code.getInt32Ty(), own->variable);
  // The absolute value of a NaN may keep its sign on a GPU, so the comparison is unsigned.
  for (int64_t lane = 0; lane < (isVector ? code.lanes : 1); ++lane)
    most = code.CreateBinaryIntrinsic(llvm::Intrinsic::umax, most,
                                      isVector ? code.CreateExtractElement(bits, lane) : bits);
  code.CreateStore(most, own->variable);
}

void storeMaxima(Phase &phase) {
  GpuCode &code = phase.code;
  int64_t warps = phase.lastingThreads / WarpSize;
  for (Phase::Maximum &maximum : phase.maxima) {
    maximum.parts = phase.builder.allocate(4 * phase.blocks * warps);
    Value *most = code.foldLanes(code.CreateLoad(code.getInt32Ty(), maximum.variable), WarpSize,
                                 [&](Value *a, Value *b) {
                                   return code.CreateBinaryIntrinsic(llvm::Intrinsic::umax, a, b);
                                 });
    code.when(phase.lane.equals(0), [&] {
      code.store(most, phase.pointer(maximum.parts),
                 phase.block * warps + code.indexOf(phase.warp, warps));
    });
  }
}

static void fold(KernelBuilder &builder, Memory from, int64_t count, Memory to) {
  int64_t blocks = ceilDiv(count, MostParts);
  int64_t length = ceilDiv(count, blocks);
  Memory next = blocks > 1 ? builder.allocate(4 * blocks) : to;
  builder.phase(blocks, length > 8 * WarpSize ? FoldThreads : WarpSize, [&](Phase &phase) {
    GpuCode &code = phase.code;
    Spread spread({}, length);
    // A last block that reaches past the end reads the last part again.
    auto magnitude = [&](const Index &position) {
      return code.CreateAnd(code.load(code.getInt32Ty(), phase.pointer(from),
                                      code.clamp(phase.block * length + position, count - 1)),
                            INT32_MAX);
    };
    Value *most =
        Team(phase, phase.threads).fold(spread, Reduction::Max, code.getInt32Ty(), magnitude);
    code.when(phase.thread.equals(0), [&] { code.store(most, phase.pointer(next), phase.block); });
  });
  if (blocks > 1)
    fold(builder, next, blocks, to);
}

void foldMaxima(const Phase &phase) {
  for (const Phase::Maximum &maximum : phase.maxima)
    fold(phase.builder, maximum.parts, phase.blocks * (phase.lastingThreads / WarpSize),
         maximum.to);
}

} // namespace nc::ptx
