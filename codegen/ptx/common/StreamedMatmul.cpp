// The schedule of a matmul of few rows, whose time goes into reading its matrix. A block owns four
// columns of up to eight rows. Its threads interleave along the depth, so that a warp reads a run
// of each column, and add their sums up at the end.
#include "codegen/ptx/common/Decode.h"
#include "codegen/ptx/common/Matmul.h"
#include "dialect/ir/Narrow.h"

#include <bit>

using llvm::Value;

namespace nc::ptx {
namespace {

/// A word of int8 holds four columns, and a warp ends with at most one sum in each lane.
constexpr int64_t Columns = 4, MostRows = WarpSize / Columns;
constexpr int64_t UsualWarps = 8, MostWarps = 16, TripsPerThread = 2;

class StreamedMatmul {
public:
  StreamedMatmul(KernelBuilder &builder, MatmulOp op)
      : builder(builder), op(op), depth(shapeOf(op.getRhs())[0]), columns(shapeOf(op.getRhs())[1]),
        rows(sizeOf(op) / columns), lanes(depth % 4 == 0 ? 4 : 1), units(depth / lanes) {
    Choices &choices = builder.choices;
    ownRows = choices.number("block_rows", Domain::oneOf({1, 2, 4, MostRows}), [&] {
      return std::min(MostRows, static_cast<int64_t>(std::bit_ceil<uint64_t>(rows)));
    });
    groups = ceilDiv(rows, ownRows);
    warps = choices.number("warps", Domain::between(1, MostWarps), [&] {
      int64_t count = std::min(UsualWarps, ceilDiv(units, WarpSize * TripsPerThread));
      choices.because(llvm::formatv("{0} warps cover the depth of {1} in {2} trips", count, depth,
                                    ceilDiv(units, count * WarpSize)));
      return count;
    });
  }

  void build() {
    Epilogue epilogue(builder, op, 1);
    builder.phase(ceilDiv(columns, Columns) * groups, warps * WarpSize, [&](Phase &phase) {
      GpuCode &code = phase.code;
      // The groups of one panel run together, so that all but the first find it in the L2 cache.
      auto [panel, group] = code.divide(phase.block, groups);
      Value *own = foldWarp(phase, multiply(phase, group * ownRows, panel * Columns));
      Int shared = phase.shared(phase.threads * 4);
      code.storeShared(shared + phase.thread * 4, {own});
      // Every warp's sums are in place.
      code.syncBlock();

      int64_t count = ownRows * Columns;
      Int row = code.narrow(group * ownRows) + phase.thread / Columns;
      Int column = code.narrow(panel * Columns) + phase.thread % Columns;
      code.when(code.both(phase.thread < count, code.both(row < rows, column < columns)), [&] {
        Int first = shared + phase.thread * (WarpSize / count * 4);
        Value *sum = code.real(0);
        for (int64_t warp = 0; warp < warps; ++warp)
          sum = code.CreateFAdd(sum,
                                code.loadShared(code.getFloatTy(), first + warp * WarpSize * 4)[0]);
        epilogue.consume(phase, 0,
                         code.indexOf(row, rows) * columns + code.indexOf(column, columns), sum);
      });
    });
  }

private:
  /// This thread's part of each sum, row by row. Past an edge, the last row or column is repeated.
  Code::Values multiply(Phase &phase, const Index &firstRow, const Index &firstColumn) {
    GpuCode &code = phase.code;
    Maths maths(code);
    Int trips = (code.integer(units + phase.threads - 1) - phase.thread) / phase.threads;
    Code::Values zeros(ownRows * Columns, code.real(0));
    return code.repeat(trips, zeros, [&](Int trip, Code::Values sums) {
      Emitter elements = phase.elements();
      Index k = code.indexOf(trip * phase.threads + phase.thread, units) * lanes + code.lane(lanes);
      llvm::SmallVector<Code::Values> weights;
      for (int64_t column = 0; column < Columns; ++column)
        weights.push_back(read(code, elements, op.getRhs(),
                               k * columns + code.clamp(firstColumn + column, columns - 1)));
      Value **sum = sums.begin();
      for (int64_t row = 0; row < ownRows; ++row) {
        Code::Values factors =
            read(code, elements, op.getLhs(), code.clamp(firstRow + row, rows - 1) * depth + k);
        for (const Code::Values &column : weights) {
          for (auto [factor, weight] : llvm::zip_equal(factors, column))
            *sum = maths.fma(factor, weight, *sum);
          ++sum;
        }
      }
      return sums;
    });
  }

  /// One unit of an operand along the depth, as the matmul reads it.
  Code::Values read(GpuCode &code, Emitter &elements, mlir::Value operand, const Index &index) {
    Value *found = elements.get(operand, index);
    if (op.getReads() == Precision::BF16 && !widenedBy(elements.resolve(operand, index).first))
      found = code.CreateBitCast(Maths(code).roundToBf16(found), found->getType());
    Code::Values each;
    for (int64_t lane = 0; lane < lanes; ++lane)
      each.push_back(found->getType()->isVectorTy() ? code.CreateExtractElement(found, lane)
                                                    : found);
    return each;
  }

  /// Of n sums, number i ends up in the i-th n-th of the lanes. At each step a lane hands half of
  /// its sums to another, which takes about n shuffles in all, and not 5 n.
  static Value *foldWarp(Phase &phase, Code::Values sums) {
    GpuCode &code = phase.code;
    int64_t width = WarpSize;
    for (size_t half = sums.size() / 2; half > 0; half /= 2) {
      width /= 2;
      Value *keepsFirst = phase.lane % (2 * width) < width;
      for (size_t i = 0; i < half; ++i) {
        Value *given = code.CreateSelect(keepsFirst, sums[half + i], sums[i]);
        Value *taken = code.instruction("shfl.sync.bfly.b32 $0, $1, " + llvm::Twine(width) +
                                            ", 31, 0xffffffff;",
                                        {given}, given->getType())[0];
        sums[i] = code.CreateFAdd(code.CreateSelect(keepsFirst, sums[i], sums[half + i]), taken);
      }
    }
    return code.foldLanes(sums[0], width,
                          [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
  }

  KernelBuilder &builder;
  MatmulOp op;
  int64_t depth, columns, rows;
  /// The rows of a block, and the blocks that share four columns.
  int64_t ownRows, groups;
  /// A unit is what a thread reads of a column at once.
  int64_t lanes, units;
  int64_t warps;
};

} // namespace

bool canStream(MatmulOp op) { return op->hasAttr(attr::Streamed) && rankOf(op.getRhs()) == 2; }

bool prefersStreaming(MatmulOp op) {
  // With more rows, tiles pay; but they would first write an int8 matrix out as f32.
  return sizeOf(op) / shapeOf(op).back() <= MostRows || op.getRhs().getDefiningOp<UnpackBytesOp>();
}

void buildStreamedMatmul(KernelBuilder &builder, MatmulOp op) {
  StreamedMatmul(builder, op).build();
}

} // namespace nc::ptx
