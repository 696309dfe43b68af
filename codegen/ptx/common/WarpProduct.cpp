#include "codegen/ptx/common/WarpProduct.h"

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

Code::Values WarpProduct::load(const Factor &factor, Side side, int64_t first, int64_t lines,
                               int64_t step) {
  // Each eight lanes give the row addresses of one 8 x 8 matrix. `mma` wants its rows' registers
  // with the lines changing first, and its columns' with the depth changing first.
  Int quick = phase.lane / 8 % 2;
  Int slow = phase.lane / 16;
  Int lineHalf = side == Side::Rows ? quick : slow;
  Int depthHalf = side == Side::Rows ? slow : quick;
  Code::Values registers;
  for (int64_t line = first; line < first + lines; line += 16) {
    Int address = factor.flipped
                      ? factor.tile.address(phase.lane % 8 + depthHalf * 8, step * StepDepth,
                                            factor.first / 8 + lineHalf, line / 8)
                      : factor.tile.address(factor.first + phase.lane % 8 + lineHalf * 8, line,
                                            depthHalf, 2 * step);
    llvm::append_range(
        registers, code.instruction(
                       llvm::Twine("ldmatrix.sync.aligned.m8n8.x4") +
                           (factor.flipped ? ".trans" : "") + ".shared.b16 {$0, $1, $2, $3}, [$4];",
                       {address}, llvm::SmallVector<llvm::Type *>(4, code.getInt32Ty())));
  }
  return registers;
}

void WarpProduct::multiply(Fragment &sums, ArrayRef<Value *> a, ArrayRef<Value *> b,
                           int64_t first) {
  for (int64_t n = 0; n < std::ssize(b); n += 2) {
    for (int64_t m = 0; m < sums.ownRows; m += 2) {
      auto own = [&](int64_t i) -> Value *& { return sums.at(m + i / 2, first / 4 + n + i % 2); };
      Code::Values inputs(a.slice(2 * m, 4));
      inputs.append({b[n], b[n + 1], own(0), own(1), own(2), own(3)});
      Code::Values results =
          code.instruction("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {$0, $1, $2, $3}, "
                           "{$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
                           inputs, llvm::SmallVector<llvm::Type *>(4, code.getFloatTy()));
      for (int64_t i = 0; i < 4; ++i)
        own(i) = results[i];
    }
  }
}

/// Tensor cores keep too few bits of a sum of FP8 products, so each starts from zero.
void WarpProduct::multiplyFp8(Fragment &sums, ArrayRef<Value *> a, llvm::StringRef aFormat,
                              ArrayRef<Value *> b, llvm::StringRef bFormat) {
  std::string text = ("mma.sync.aligned.m16n8k32.row.col.f32." + aFormat + "." + bFormat +
                      ".f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $10, $10, $10};")
                         .str();
  for (int64_t n = 0; n < std::ssize(b); n += 2) {
    for (int64_t m = 0; m < sums.ownRows; m += 2) {
      Code::Values inputs(a.slice(2 * m, 4));
      inputs.append({b[n], b[n + 1], code.real(0)});
      Code::Values parts =
          code.instruction(text, inputs, llvm::SmallVector<llvm::Type *>(4, code.getFloatTy()));
      for (int64_t i = 0; i < 4; ++i) {
        Value *&sum = sums.at(m + i / 2, n + i % 2);
        sum = code.CreateFAdd(sum, parts[i]);
      }
    }
  }
}

void WarpProduct::addStep(Fragment &sums, ArrayRef<Value *> a, const Factor &b, int64_t step) {
  for (int64_t column = 0; column < 4 * sums.ownColumns; column += 16)
    multiply(sums, a, load(b, Side::Columns, column, 16, step), column);
}

void WarpProduct::add(Fragment &sums, const Factor &a, const Factor &b) {
  if (b.tile.elementBytes == 4) {
    addWithFmas(sums, a, b);
    return;
  }
  for (int64_t step = 0; step < b.depth() / StepDepth; ++step)
    addStep(sums, load(a, Side::Rows, 0, 8 * sums.ownRows, step), b, step);
}

void WarpProduct::add(Fragment &sums, const Fragment &a, const Factor &b, const Factor &scratch) {
  if (b.tile.elementBytes == 4) {
    Int own =
        scratch.tile.base + (scratch.first + firstRow) * scratch.tile.stride + firstColumn * 4;
    for (int64_t row = 0; row < a.ownRows; ++row)
      for (int64_t column = 0; column < a.ownColumns; column += 2)
        code.storeShared(own + (Fragment::rowOffset(row) * scratch.tile.stride +
                                Fragment::columnOffset(column) * 4),
                         {a.at(row, column), a.at(row, column + 1)});
    // Lanes read each other's stores, and must be done with them before the next ones.
    code.syncWarp();
    addWithFmas(sums, scratch, b);
    code.syncWarp();
    return;
  }
  // Two pieces of sums hold just the elements that `mma` wants of 16 x 16 of its rows.
  for (int64_t step = 0; step < b.depth() / StepDepth; ++step) {
    Code::Values registers;
    for (int64_t m = 0; m < a.ownRows; m += 2)
      for (int64_t i = 0; i < 4; ++i) {
        int64_t column = 4 * step + i / 2 * 2;
        registers.push_back(code.packBf16(a.at(m + i % 2, column), a.at(m + i % 2, column + 1)));
      }
    addStep(sums, registers, b, step);
  }
}

/// Each trip takes four steps of depth: one chunk of a line, or four rows of a flipped tile.
void WarpProduct::addWithFmas(Fragment &sums, const Factor &a, const Factor &b) {
  Maths maths(code);
  auto start = [&](const Factor &factor, Int own, Int trip) {
    Int line = factor.first + own;
    int64_t stride = factor.tile.stride;
    return factor.tile.base + (factor.flipped ? line * 4 : line * stride) +
           trip * (factor.flipped ? 4 * stride : Chunk);
  };
  // [line][step] for one line, or two neighbours.
  auto read = [&](const Factor &factor, Int first, int64_t line, unsigned count) {
    llvm::SmallVector<Code::Values, 2> lines(count);
    int64_t stride = factor.tile.stride;
    for (int64_t i = 0; !factor.flipped && i < count; ++i)
      lines[i] = code.loadShared(code.getFloatTy(), first + (line + i) * stride, 4);
    for (int64_t step = 0; factor.flipped && step < 4; ++step)
      for (auto [own, value] :
           llvm::zip(lines,
                     code.loadShared(code.getFloatTy(), first + (step * stride + line * 4), count)))
        own.push_back(value);
    return lines;
  };
  sums.values = code.repeat(code.integer(b.depth() / 4), sums.values,
                            [&](Int trip, const Code::Values &before) {
                              sums.values = before;
                              Int firstOfA = start(a, firstRow, trip);
                              Int firstOfB = start(b, firstColumn, trip);
                              llvm::SmallVector<Code::Values, 8> rows;
                              for (int64_t row = 0; row < sums.ownRows; ++row)
                                rows.push_back(read(a, firstOfA, Fragment::rowOffset(row), 1)[0]);
                              for (int64_t column = 0; column < sums.ownColumns; column += 2) {
                                auto columns = read(b, firstOfB, Fragment::columnOffset(column), 2);
                                for (int64_t step = 0; step < 4; ++step)
                                  for (int64_t row = 0; row < sums.ownRows; ++row)
                                    for (int64_t i = 0; i < 2; ++i) {
                                      Value *&sum = sums.at(row, column + i);
                                      sum = maths.fma(rows[row][step], columns[i][step], sum);
                                    }
                              }
                              return sums.values;
                            });
}

} // namespace nc::ptx
