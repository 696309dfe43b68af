#include "codegen/emit/Lines.h"

using llvm::Value;

namespace nc {

static void scatterLine(Code &code, Emitter &elements, ScatterOp op, Value *result,
                        const Index &line) {
  int64_t axis = op.getAxis();
  int64_t size = shapeOf(op)[axis], count = shapeOf(op.getIndices())[axis];
  int64_t stride = product(shapeOf(op).drop_front(axis + 1));
  auto [outer, inner] = code.divide(line, stride);
  code.forEach(count, [&](const Index &step) {
    Index from = (outer * count + step) * stride + inner;
    Value *along = code.CreateSExt(elements.get(op.getIndices(), from), code.getInt64Ty());
    along = code.least(code.most(along, code.number(0)), code.number(size - 1));
    Index to = (outer * size + code.atom(along, size - 1)) * stride + inner;
    Value *term = elements.get(op.getUpdates(), from);
    Value *total = code.load(term->getType(), result, to);
    code.store(term->getType()->isFloatTy() ? code.CreateFAdd(total, term)
                                            : code.CreateAdd(total, term),
               result, to);
  });
}

namespace {

/// The best positions so far, as a binary heap in the result's row with the worst of them on top.
/// Most elements are only compared with that one, so k of n take n + k log(k) log(n / k) steps on
/// average, and n log(k) at worst.
class Selection {
public:
  Selection(Code &code, Emitter &elements, TopkOp op, Value *result, const Index &row)
      : code(code), elements(elements), input(op.getInput()), result(result), row(row),
        length(shapeOf(input).back()), kept(shapeOf(op).back()) {}

  void build() {
    Value *top = code.number(0), *size = code.number(kept);
    code.loop(top, size, 1, [&](Value *slot) { write(slot, slot); });
    code.loop(top, code.number(kept / 2), 1, [&](Value *step) {
      Value *slot = code.CreateSub(code.number(kept / 2 - 1), step);
      sink(slot, slot, size);
    });

    Value *worst = code.variable(code.getInt64Ty());
    code.CreateStore(keyOf(read(top)), worst);
    code.loop(size, code.number(length), 1, [&](Value *position) {
      Value *key = keyOf(position);
      code.when(code.CreateICmpSGT(key, code.CreateLoad(code.getInt64Ty(), worst)), [&] {
        sink(position, top, size);
        code.CreateStore(keyOf(read(top)), worst);
      });
    });

    // Heapsort: the worst goes to the end.
    code.loop(code.number(1), size, 1, [&](Value *step) {
      Value *end = code.CreateSub(size, step);
      Value *displaced = read(end);
      write(end, read(top));
      sink(displaced, top, end);
    });
  }

private:
  Index placeOf(Value *slot) { return row * kept + code.atom(slot, kept - 1); }

  Value *read(Value *slot) {
    return code.CreateZExt(code.load(code.getInt32Ty(), result, placeOf(slot)), code.getInt64Ty());
  }

  void write(Value *slot, Value *position) {
    code.store(code.CreateTrunc(position, code.getInt32Ty()), result, placeOf(slot));
  }

  /// An i64 that is larger for a position that comes earlier in the result. No two are equal.
  Value *keyOf(Value *position) {
    Value *x = elements.get(input, row * length + code.atom(position, length - 1));
    if (x->getType()->isFloatTy()) {
      Value *size = code.CreateAnd(code.CreateBitCast(x, code.getInt32Ty()), INT32_MAX);
      Value *zero = llvm::ConstantFP::getZero(x->getType());
      Value *below =
          code.CreateSelect(code.CreateFCmpOLT(x, zero), code.CreateNeg(size), code.getInt32(0));
      Value *ordered = code.CreateSelect(code.CreateFCmpOGT(x, zero), size, below);
      x = code.CreateSelect(code.CreateFCmpUNO(x, x), code.getInt32(INT32_MAX), ordered);
    }
    Value *high = code.CreateShl(code.CreateSExt(x, code.getInt64Ty()), 32);
    return code.CreateOr(high, code.CreateSub(code.number(INT32_MAX), position));
  }

  /// Puts `position` in `slot` of a heap of `size`, and lets it sink past worse ones. Every level
  /// is visited, so that no branch depends on the data.
  void sink(Value *position, Value *slot, Value *size) {
    Value *key = keyOf(position);
    Value *last = code.plus(size, -1);
    auto level = [&](Value *, const Code::Values &carried) {
      Value *hole = carried[0];
      Value *first = code.plus(code.times(hole, 2), 1);
      Value *left = code.least(first, last), *right = code.least(code.plus(first, 1), last);
      Value *atLeft = read(left), *atRight = read(right);
      Value *leftKey = keyOf(atLeft), *rightKey = keyOf(atRight);
      Value *goesRight = code.CreateICmpSLT(rightKey, leftKey);
      Value *sinks = code.CreateICmpSLT(code.CreateSelect(goesRight, rightKey, leftKey), key);
      sinks = code.CreateAnd(sinks, code.CreateICmpSLE(first, last));
      write(hole, code.CreateSelect(goesRight, atRight, atLeft));
      return Code::Values{
          code.CreateSelect(sinks, code.CreateSelect(goesRight, right, left), hole)};
    };
    write(code.loop(code.number(0), code.number(llvm::Log2_64(kept)), 1, {slot}, level)[0],
          position);
  }

  Code &code;
  Emitter &elements;
  mlir::Value input;
  Value *result;
  Index row;
  int64_t length, kept;
};

} // namespace

int64_t linesOf(mlir::Operation *op) {
  mlir::Value result = op->getResult(0);
  auto scatter = llvm::dyn_cast<ScatterOp>(op);
  return sizeOf(result) / shapeOf(result)[scatter ? scatter.getAxis() : rankOf(result) - 1];
}

void buildLine(Code &code, Emitter &elements, mlir::Operation *op, Value *result,
               const Index &line) {
  if (auto scatter = llvm::dyn_cast<ScatterOp>(op))
    scatterLine(code, elements, scatter, result, line);
  else
    Selection(code, elements, llvm::cast<TopkOp>(op), result, line).build();
}

} // namespace nc
