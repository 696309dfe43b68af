// The schedules of kernels that work row by row: maps with their reductions, scatters and top-k.
#include "codegen/cpu/KernelBuilder.h"
#include "codegen/emit/Accumulator.h"
#include "codegen/emit/Lines.h"
#include "dialect/analysis/Kernels.h"

#include <numeric>

namespace nc::cpu {
namespace {

/// Enough work for a task to outweigh handing it out.
constexpr int64_t ElementsPerTask = 16384;

/// Several tasks for each thread even out their ends, as long as none gets too short.
int64_t pickRowsPerTask(Choices &choices, int64_t rows, int64_t rowElements, int64_t tasksPerThread,
                        int64_t threads) {
  int64_t fewest = ceilDiv(ElementsPerTask, rowElements);
  int64_t even = ceilDiv(rows, tasksPerThread * threads);
  if (fewest >= rows)
    return picked(choices, rows, "{0} of {1} cannot keep a second task busy", counted(rows, "row"),
                  counted(rowElements, "element"));
  if (fewest > even)
    return picked(choices, fewest,
                  "a task needs {0} elements to be worth handing out, and a row has {1}",
                  ElementsPerTask, rowElements);
  return picked(choices, even, "{0} rows make {1} tasks, to even out the work on {2}", rows,
                ceilDiv(rows, even), counted(threads, "thread"));
}

/// The results of one size, which share a loop.
struct SameSize {
  llvm::SmallVector<mlir::Value> roots;
  llvm::SmallVector<unsigned> stored;
  /// Partial sums; their inputs are the roots.
  llvm::SmallVector<unsigned> summed;
};

class MapSchedule {
public:
  MapSchedule(const Site &site, Choices &choices) : kernel(site.kernel), lanes(site.target.lanes) {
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
    choices.kind("map");
    if (alongside)
      followPartialSums(choices);
    else
      decideRows(choices, site.threads);
  }

  void operator()(KernelBuilder &builder) {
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
  void followPartialSums(Choices &choices) const {
    choices.number("rows", Domain::oneOf(rows), [&] { return rows; });
    choices.number("rows_per_task", Domain::oneOf(rowsPerTask), [&] {
      return picked(choices, rowsPerTask, "a task adds up one partial sum, which has {0}",
                    counted(rowsPerTask, "row"));
    });
  }

  void decideRows(Choices &choices, int64_t threads) {
    int64_t most = mostRows();
    llvm::SmallVector<int64_t> valid;
    for (int64_t joined : {4, 2, 1})
      if (most % joined == 0)
        valid.push_back(most / joined);
    rows = choices.number("rows", Domain::oneOf(valid), [&] { return most; });
    rowsPerTask = choices.number("rows_per_task", Domain::between(1, rows), [&] {
      int64_t work = groups.rbegin()->first;
      for (ReduceOp reduction : kernel.getOps<ReduceOp>())
        work = std::max(work, sizeOf(reduction.getInput()));
      return pickRowsPerTask(choices, rows, ceilDiv(work, rows), 16, threads);
    });
  }

  /// As many rows as leave every vector loop and every shared reduction whole.
  int64_t mostRows() const {
    int64_t count = 0;
    for (auto &[size, group] : groups) {
      Emitter::Walk walk = Emitter::walkOf(group.roots);
      int64_t row = walk.periods.empty() || walk.scalar ? 1 : walk.periods.front();
      row = std::lcm(row, walk.sharedRun);
      if (groups.size() == 1 && !walk.scalar && walk.sharedRun == 1 &&
          (row == 1 || (row == size && walk.seams.empty())))
        row = flatRow(size);
      count = std::gcd(count, size / std::gcd(size, row));
    }
    // Results that differ in size and have nothing to go by must still leave room for vectors.
    int64_t largest = groups.rbegin()->first;
    if (count == largest && !Emitter::walkOf(groups.rbegin()->second.roots).scalar)
      count /= flatRow(largest);
    return count;
  }

  /// A row length for elements that have no structure.
  int64_t flatRow(int64_t size) const {
    for (int64_t step : {lanes, int64_t{1}})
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

  mlir::func::FuncOp kernel;
  int64_t lanes;
  std::map<int64_t, SameSize> groups;
  /// Where a task keeps each partial sum until it is complete.
  llvm::DenseMap<unsigned, llvm::Value *> totals;
  int64_t rows = 0;
  int64_t rowsPerTask = 1;
};

void forRowsOfTask(Phase &phase, int64_t rows, int64_t rowsPerTask, Code::Body body) {
  Code &code = phase.code;
  llvm::Value *begin = code.valueOf(phase.task * rowsPerTask);
  code.forRange(begin, code.least(code.plus(begin, rowsPerTask), code.number(rows)), rows, body);
}

/// Copies `table` to the kernel's result, unless that overwrites it.
void buildCopy(KernelBuilder &builder, mlir::Value table, int64_t rows, int64_t rowsPerTask) {
  int64_t width = sizeOf(table) / rows;
  builder.phase(ceilDiv(rows, rowsPerTask), [&](Phase &phase) {
    Code &code = phase.code;
    auto given = phase.arguments.find(table);
    llvm::Value *differs = given == phase.arguments.end()
                               ? code.getTrue()
                               : code.CreateICmpNE(given->second.base, phase.outputs[0]);
    code.when(differs, [&] {
      Emitter elements = phase.elements();
      forRowsOfTask(phase, rows, rowsPerTask, [&](const Index &row) {
        elements.forElements({table}, width, [&](const Index &column) {
          Index index = row * width + column;
          code.store(elements.get(table, index), phase.outputs[0], index);
        });
      });
    });
  });
}

void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op, int64_t rowsPerTask, int64_t owners) {
  int64_t rows = shapeOf(op)[0];
  int64_t width = sizeOf(op) / rows;
  buildCopy(builder, op.getTable(), rows, rowsPerTask);

  // Each row of the table has one owner, which adds to it in the order of the ids. Owners are
  // interleaved, since frequent ids tend to be neighbours.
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

} // namespace

Generator scheduleMap(const Site &site, Choices &choices) { return MapSchedule(site, choices); }

Generator scheduleScatterAdd(const Site &site, ScatterAddOp op, Choices &choices) {
  int64_t rows = shapeOf(op)[0];
  choices.kind("scatter_add");
  int64_t owners = choices.number("owners", Domain::between(1, rows), [&] {
    int64_t added = sizeOf(op.getRows());
    int64_t count = std::min({site.threads, rows, ceilDiv(added, ElementsPerTask)});
    return picked(choices, count, "adding {0} elements to {1} is worth {2} of {3}", added,
                  counted(rows, "row"), count, counted(site.threads, "thread"));
  });
  int64_t rowsPerTask = choices.number("rows_per_copy", Domain::between(1, rows), [&] {
    return pickRowsPerTask(choices, rows, sizeOf(op) / rows, 4, site.threads);
  });
  return [=](KernelBuilder &builder) { buildScatterAdd(builder, op, rowsPerTask, owners); };
}

Generator scheduleLines(const Site &site, mlir::Operation *op, Choices &choices) {
  int64_t lines = linesOf(op);
  choices.kind(op->getName().stripDialect());
  int64_t linesPerTask = choices.number("rows_per_task", Domain::between(1, lines), [&] {
    int64_t work = std::max(sizeOf(op->getOperand(0)), sizeOf(op->getOperands().back()));
    return pickRowsPerTask(choices, lines, work / lines, 4, site.threads);
  });
  return [=](KernelBuilder &builder) {
    if (auto scatter = llvm::dyn_cast<ScatterOp>(op)) {
      int64_t rows = product(shapeOf(scatter).drop_back());
      buildCopy(builder, scatter.getInput(), rows, ceilDiv(rows, ceilDiv(lines, linesPerTask)));
    }
    builder.phase(ceilDiv(lines, linesPerTask), [&](Phase &phase) {
      Emitter elements = phase.elements();
      forRowsOfTask(phase, lines, linesPerTask, [&](const Index &line) {
        buildLine(phase.code, elements, op, phase.outputs[0], line);
      });
    });
  };
}

} // namespace nc::cpu
