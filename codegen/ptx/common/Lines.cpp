// The schedule of scatter and top-k: a thread for each line.
#include "codegen/emit/Lines.h"
#include "codegen/ptx/common/Schedules.h"

namespace nc::ptx {

void buildLines(KernelBuilder &builder, mlir::Operation *op) {
  Memory result =
      op->hasTrait<InPlace>() ? placeInPlace(builder, op) : builder.placeFor(op->getResult(0));
  int64_t lines = linesOf(op);
  // Small blocks spread few lines over all multiprocessors.
  int64_t threads = builder.decideThreads(lines, lines < 16384 ? WarpSize : 128);
  builder.phase(ceilDiv(lines, threads), threads, [&](Phase &phase) {
    phase.forGroups(lines, 1, [&](const Index &line) {
      Emitter elements = phase.elements();
      buildLine(phase.code, elements, op, phase.pointer(result), line);
    });
  });
}

} // namespace nc::ptx
