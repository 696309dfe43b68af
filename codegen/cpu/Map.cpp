// The schedules of kernels that work row by row: maps with their reductions, and scatter-add.
#include "codegen/cpu/KernelBuilder.h"
#include "codegen/emit/Accumulator.h"
#include "dialect/analysis/Kernels.h"

#include <numeric>

namespace nc::cpu {
namespace {

/// Enough work for a task to outweigh handing it out.
constexpr int64_t ElementsPerTask = 16384;

/// The results of one size, which share a loop.
struct SameSize {
  llvm::SmallVector<mlir::Value> roots;
  llvm::SmallVector<unsigned> stored;
  /// Partial sums; their inputs are the roots.
  llvm::SmallVector<unsigned> summed;
};

class MapSchedule {
public:
  explicit MapSchedule(KernelBuilder &builder) : builder(builder), kernel(builder.kernel) {
    bool alongside = sumsAlongside(kernel);
    for (auto [index, result] : llvm::enumerate(kernel.front().getTerminator()->getOperands())) {
      auto sum = result.getDefiningOp<PartialSumOp>();
      mlir::Value root = sum && alongside ? sum.getInput() : result;
      SameSize &group = groups[sizeOf(root)];
      group.roots.push_back(root);
      (root == result ? group.stored : group.summed).push_back(index);
      if (root != result) {
        rows = shapeOf(root)[0];
        rowsPerTask = sum.getBlock();
      }
    }
    if (!alongside)
      chooseRows();
  }

  void build() {
    builder.phase(ceilDiv(rows, rowsPerTask), [&](Phase &phase) {
      Code &code = phase.code;
      llvm::Type *kept = Accumulator::typeOfSum(code.getFloatTy(), rowsPerTask);
      auto forSums = [&](llvm::function_ref<void(unsigned, const Index &, const Index &)> body) {
        for (auto &[size, group] : groups)
          for (unsigned sum : group.summed)
            code.forVectors(size / rows, [&](const Index &column) {
              body(sum, column, phase.task * (size / rows) + column);
            });
      };
      for (auto &[size, group] : groups)
        for (unsigned sum : group.summed)
          totals[sum] = phase.scratch(size / rows * (kept->isDoubleTy() ? 2 : 1));
      forSums([&](unsigned sum, const Index &column, const Index &) {
        code.store(llvm::Constant::getNullValue(kept), totals[sum], column);
      });
      Emitter elements = phase.elements();
      llvm::Value *begin = code.valueOf(phase.task * rowsPerTask);
      llvm::Value *end = code.least(code.plus(begin, rowsPerTask), code.number(rows));
      code.forRange(begin, end, rows, [&](const Index &row) {
        for (auto &[size, group] : groups)
          buildRow(phase, elements, group, row, size / rows, kept);
      });
      forSums([&](unsigned sum, const Index &column, const Index &slot) {
        llvm::Value *total = code.load(kept, totals[sum], column);
        code.store(code.CreateFPCast(total, total->getType()->getWithNewType(code.getFloatTy())),
                   phase.outputs[sum], slot);
      });
    });
  }

private:
  /// As many rows as leave every vector loop and every shared reduction whole.
  void chooseRows() {
    for (auto &[size, group] : groups) {
      Emitter::Walk walk = Emitter::walkOf(group.roots);
      int64_t row = walk.periods.empty() || walk.scalar ? 1 : walk.periods.front();
      row = std::lcm(row, walk.sharedRun);
      if (groups.size() == 1 && !walk.scalar && walk.sharedRun == 1 &&
          (row == 1 || (row == size && walk.seams.empty())))
        row = flatRow(size);
      rows = std::gcd(rows, size / std::gcd(size, row));
    }
    // Results that differ in size and have nothing to go by must still leave room for vectors.
    int64_t largest = groups.rbegin()->first;
    if (rows == largest && !Emitter::walkOf(groups.rbegin()->second.roots).scalar)
      rows /= flatRow(largest);
    int64_t work = largest;
    for (ReduceOp reduction : kernel.getOps<ReduceOp>())
      work = std::max(work, sizeOf(reduction.getInput()));
    rowsPerTask = std::max(ceilDiv(ElementsPerTask, ceilDiv(work, rows)),
                           ceilDiv(rows, 16 * builder.threads));
  }

  /// A row length for elements that have no structure.
  int64_t flatRow(int64_t size) const {
    for (int64_t step : {builder.target.lanes, int64_t{1}})
      for (int64_t row = 1024; row >= 64; row -= step)
        if (size % row == 0)
          return row;
    return size;
  }

  void buildRow(Phase &phase, Emitter &elements, const SameSize &group, const Index &row,
                int64_t length, llvm::Type *kept) const {
    Code &code = phase.code;
    elements.forElements(group.roots, length, [&](const Index &column) {
      Index index = row * length + column;
      for (unsigned sum : group.summed) {
        llvm::Value *term = elements.get(phase.results[sum].getDefiningOp()->getOperand(0), index);
        llvm::Value *total = code.load(kept, totals.lookup(sum), column);
        term = code.CreateFPCast(column.varies() ? code.widen(term) : term, total->getType());
        code.store(code.CreateFAdd(total, term), totals.lookup(sum), column);
      }
      phase.storeResults(elements, group.stored, index);
    });
  }

  KernelBuilder &builder;
  mlir::func::FuncOp kernel;
  std::map<int64_t, SameSize> groups;
  /// Where a task keeps each partial sum until it is complete.
  llvm::DenseMap<unsigned, llvm::Value *> totals;
  int64_t rows = 0;
  int64_t rowsPerTask = 1;
};

} // namespace

void buildMap(KernelBuilder &builder) { MapSchedule(builder).build(); }

void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op) {
  int64_t rows = shapeOf(op)[0];
  int64_t width = sizeOf(op) / rows;
  int64_t rowsPerTask =
      std::max(ceilDiv(ElementsPerTask, width), ceilDiv(rows, 4 * builder.threads));
  builder.phase(ceilDiv(rows, rowsPerTask), [&](Phase &phase) {
    Code &code = phase.code;
    auto given = phase.arguments.find(op.getTable());
    llvm::Value *differs = given == phase.arguments.end()
                               ? code.getTrue()
                               : code.CreateICmpNE(given->second.base, phase.outputs[0]);
    code.when(differs, [&] {
      Emitter elements = phase.elements();
      llvm::Value *begin = code.valueOf(phase.task * rowsPerTask);
      llvm::Value *end = code.least(code.plus(begin, rowsPerTask), code.number(rows));
      code.forRange(begin, end, rows, [&](const Index &row) {
        elements.forElements({op.getTable()}, width, [&](const Index &column) {
          Index index = row * width + column;
          code.store(elements.get(op.getTable(), index), phase.outputs[0], index);
        });
      });
    });
  });

  // Each row of the table has one owner, which adds to it in the order of the ids. Owners take
  // turns, since frequent ids tend to be neighbours.
  int64_t owners =
      std::min({builder.threads, rows, ceilDiv(sizeOf(op.getRows()), ElementsPerTask)});
  builder.phase(owners, [&](Phase &phase) {
    Code &code = phase.code;
    code.forEach(sizeOf(op.getIds()), [&](const Index &position) {
      llvm::Value *id =
          code.CreateSExt(phase.elements().get(op.getIds(), position), code.getInt64Ty());
      id = code.least(code.most(id, code.number(0)), code.number(rows - 1));
      code.when(
          code.CreateICmpEQ(code.CreateURem(id, code.number(owners)), code.valueOf(phase.task)),
          [&] {
            Emitter elements = phase.elements();
            llvm::Value *row = code.advance(phase.outputs[0], code.times(id, width));
            elements.forElements({op.getRows()}, width, [&](const Index &column) {
              llvm::Value *term = elements.get(op.getRows(), position * width + column);
              llvm::Value *total = code.load(code.getFloatTy(), row, column);
              code.store(code.CreateFAdd(total, column.varies() ? code.widen(term) : term), row,
                         column);
            });
          });
    });
  });
}

} // namespace nc::cpu
