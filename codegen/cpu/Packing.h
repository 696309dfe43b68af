// Copies blocks of a matmul's operands into the layouts that the tiles read.
#pragma once

#include "codegen/cpu/KernelBuilder.h"
#include "codegen/cpu/Tiles.h"

namespace nc::cpu {

/// A run-time range of rows or columns.
struct Span {
  llvm::Value *begin = nullptr;
  llvm::Value *end = nullptr;
};

/// So many from `begin` on, or those of them that lie below `limit`.
inline Span spanFrom(Code &code, llvm::Value *begin, int64_t size, llvm::Value *limit) {
  return {begin, code.least(code.plus(begin, size), limit)};
}

/// Cuts a range of at most `longest` into pieces of `step`.
inline void forSpans(Code &code, Span range, int64_t step, int64_t longest,
                     llvm::function_ref<void(Span)> body) {
  if (longest <= step)
    body(range);
  else
    code.loop(range.begin, range.end, step,
              [&](llvm::Value *begin) { body(spanFrom(code, begin, step, range.end)); });
}

/// What a schedule needs to know of an `Operand`.
struct OperandLayout {
  bool isReadable = false;
  bool runsAlongDepth = false;
  /// Known if it is readable.
  int64_t lineStride = 0, depthStride = 0;
};

/// Of lhs and rhs.
std::pair<OperandLayout, OperandLayout> layoutsOf(const Site &site, MatmulOp op);

/// One operand of a matmul, seen as lines (rows of lhs, columns of rhs) that run along k. The
/// copies compute whatever the kernel fused before the matmul. They count in 32-bit units, each of
/// which is one f32 or two bf16 values along k.
class Operand {
public:
  Operand(Phase &phase, const Target &target, mlir::Value value, MatmulSide side, int64_t lines,
          int64_t depth, const Index &batch, Precision reads);

  /// Where the operand lies, if it is an argument seen through strides, or a cheap function of one.
  /// The strides count 32-bit units, but for the one between neighbouring bf16, which is 1.
  struct InMemory {
    llvm::Value *base;
    int64_t lineStride;
    int64_t depthStride;
  };
  const std::optional<InMemory> &inMemory() const { return memory; }
  /// Whether the tiles may read it there.
  bool isReadable() const;
  /// Of an element there, at an even place if it is bf16.
  llvm::Value *addressOf(llvm::Value *line, llvm::Value *k);
  /// The memory of so many lines and values of k, if it lies in rows.
  std::optional<Lines> linesAt(llvm::Value *line, int64_t lines, llvm::Value *k, int64_t length);
  /// Whether neighbours along k are also neighbours in the source.
  bool runsAlongDepth() const { return alongDepth; }

  /// to[(line - lines.begin) * stride + unit]
  void copyLines(Span lines, Span k, llvm::Value *to, int64_t stride);
  /// Panels of `width` lines, `panelStride` apart, each as [unit, line]. `lines.begin` is a
  /// multiple of the lanes, and of `width` if there are several panels.
  void copyPanels(Span lines, Span k, int64_t maxDepth, llvm::Value *to, int64_t width,
                  int64_t panelStride);

  /// Values of k in a unit.
  const int64_t perUnit;

private:
  Index indexOf(const Index &line, const Index &k) const;
  llvm::Value *roundedAt(Emitter &elements, const Index &line, const Index &k);
  llvm::Value *unitsOf(llvm::Value *k);
  llvm::Value *unitAcross(Emitter &elements, const Index &line, const Index &unit);

  Phase &phase;
  Code &code;
  const Target &target;
  mlir::Value value;
  MatmulSide side;
  int64_t lineCount;
  int64_t depth;
  Index batch;
  bool rounds;
  std::optional<InMemory> memory;
  bool alongDepth = false;
  bool computed = false;
  /// Whether it is a tensor of bf16 already, and is read in pairs.
  bool isRounded = false;
};

/// Values of k that are usually packed at once.
constexpr int64_t PackingDepth = 512;

/// Copies one panel of a matrix to its place in `packed`, as `nc.pack` lays out a right operand.
/// `width` is a multiple of the lanes, and `chunk` of twice as many.
void packPanel(Phase &phase, const Target &target, mlir::Value input, MatmulSide side,
               Precision reads, const Index &number, int64_t width, int64_t chunk,
               llvm::Value *packed);

/// `x` rounded to bf16, as i16.
llvm::Value *narrowToBf16(Code &code, const Target &target, llvm::Value *x);
/// Two vectors rounded to bf16, as a vector of pairs.
llvm::Value *pairBf16(Code &code, const Target &target, llvm::Value *low, llvm::Value *high);

/// A row length of at least `units` at which consecutive rows fall into different cache sets.
int64_t paddedStride(int64_t units);

} // namespace nc::cpu
