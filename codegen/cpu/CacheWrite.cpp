// The schedule that writes a step's rows to a paged cache.
#include "codegen/cpu/KernelBuilder.h"

using llvm::Value;

namespace nc::cpu {

static void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op) {
  llvm::ArrayRef<int64_t> shape = shapeOf(op);
  int64_t heads = shape[1], pageSize = shape[2], width = shape[3], slots = shape[0] * pageSize;
  builder.phase(1, [&](Phase &phase) {
    Code &code = phase.code;
    auto given = phase.arguments.find(op.getCache());
    Value *differs = given == phase.arguments.end()
                         ? code.getTrue()
                         : code.CreateICmpNE(given->second.base, phase.outputs[0]);
    code.when(differs, [&] {
      Emitter elements = phase.elements();
      elements.forElements({op.getCache()}, sizeOf(op), [&](const Index &index) {
        code.store(elements.get(op.getCache(), index), phase.outputs[0], index);
      });
    });
    code.forEach(sizeOf(op.getSlots()), [&](const Index &token) {
      Emitter elements = phase.elements();
      Value *slot = code.CreateSExt(elements.get(op.getSlots(), token), code.getInt64Ty());
      code.when(code.CreateICmpULT(slot, code.number(slots)), [&] {
        auto [page, place] = code.divide(code.atom(slot, slots - 1), pageSize);
        code.forEach(heads, [&](const Index &head) {
          elements.forElements({op.getRows()}, width, [&](const Index &channel) {
            code.store(elements.get(op.getRows(), (token * heads + head) * width + channel),
                       phase.outputs[0],
                       ((page * heads + head) * pageSize + place) * width + channel);
          });
        });
      });
    });
  });
}

Generator scheduleCacheWrite(CacheWriteOp op, Choices &choices) {
  choices.kind("cache_write");
  choices.because("a step of " + counted(sizeOf(op.getSlots()), "token") +
                  " writes too little to share among threads");
  return [op](KernelBuilder &builder) { buildCacheWrite(builder, op); };
}

} // namespace nc::cpu
