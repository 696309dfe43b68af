// The schedule of scatter-add, without atomics. Each block owns the rows of the table whose number
// is its own, modulo the owners. Its warps search the ids for those rows and list the finds, and
// then each thread adds its columns of them, in the order of the ids.
#include "codegen/ptx/common/Schedules.h"
#include "codegen/ptx/common/Team.h"

#include <bit>

using llvm::Value;

namespace nc::ptx {
namespace {

/// The ids that a warp searches between two barriers.
constexpr int64_t LongestList = 512;
constexpr int64_t MostOwners = 4096;
/// A find is a position and an id.
constexpr int64_t FindBytes = 8;

class ScatterSchedule {
public:
  ScatterSchedule(KernelBuilder &builder, ScatterAddOp op, Memory table)
      : builder(builder), op(op), table(table), ids(sizeOf(op.getIds())), rows(shapeOf(op)[0]),
        width(sizeOf(op) / rows), lanes(Spread(op.getRows(), width).lanes), units(width / lanes) {
    decide();
  }

  void build() {
    int64_t threads = warps * WarpSize;
    builder.phase(owners * ceilDiv(units, threads), threads, [&](Phase &phase) {
      GpuCode &code = phase.code;
      auto [columns, owner] = code.divide(phase.block, owners);
      Int unit = code.narrow(columns) * threads + phase.thread;
      Int lists = phase.shared(warps * listLength * FindBytes);
      Int counts = phase.shared(warps * 4);
      auto listOf = [&](Int warp) { return lists + warp * (listLength * FindBytes); };
      code.repeat(code.integer(ceilDiv(ids, warps * listLength)), [&](Int round) {
        Int count = search(phase, (round * warps + phase.warp) * listLength, code.narrow(owner),
                           listOf(phase.warp));
        code.when(phase.lane.equals(0),
                  [&] { code.storeShared(counts + phase.warp * 4, {count}); });
        // All lists are complete.
        code.syncBlock();
        code.when(unit < units, [&] {
          Index column = code.indexOf(unit, units) * lanes + (lanes > 1 ? code.lane(lanes) : 0);
          code.repeat(code.integer(warps), [&](Int warp) {
            Int length(code, code.loadShared(code.getInt32Ty(), counts + warp * 4)[0]);
            code.repeat((length + (rowsAtOnce - 1)) / rowsAtOnce, [&](Int batch) {
              add(phase, listOf(warp), batch * rowsAtOnce, length, column);
            });
          });
        });
        // No list is rewritten while a thread still reads it.
        code.syncBlock();
      });
    });
  }

private:
  void decide() {
    Choices &choices = builder.choices;
    warps = choices.number("warps", Domain::between(1, 16), [&] {
      choices.because(llvm::formatv("a row of {0} has work for {1} threads", width, units));
      return std::min<int64_t>(ceilDiv(units, WarpSize), 8);
    });
    Domain counts = Domain::between(1, std::min(rows, MostOwners));
    owners = choices.number("owners", counts, [&] {
      auto count = static_cast<int64_t>(
          std::bit_floor<uint64_t>(std::min({rows, ceilDiv(ids, 32), int64_t{512}})));
      choices.because(llvm::formatv("each of {0} owners searches all {1} ids, and adds about {2}",
                                    count, ids, ids / count));
      return count;
    });
    listLength = choices.number("list_length", Domain::multiples(WarpSize, LongestList), [&] {
      return std::min(LongestList, roundUp(ceilDiv(ids, warps), WarpSize));
    });
    builder.requireShared(warps * listLength * FindBytes + 128, "the lists of the warps");
    rowsAtOnce = choices.number("rows_at_once", Domain::between(1, 16), [&] {
      choices.because("a frequent id has only one owner, so 8 rows' loads are in flight together");
      return 8;
    });
  }

  /// Lists the owner's ids from `first` on, and returns how many there are.
  Int search(Phase &phase, Int first, Int owner, Int list) {
    GpuCode &code = phase.code;
    Emitter elements = phase.elements();
    auto countOf = [&](Value *bits) {
      return Int(code, code.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits));
    };
    Int lowerLanes = Int(code, code.CreateShl(code.integer(1), phase.lane)) - 1;
    // The loads come first, since they would not pass a vote.
    llvm::SmallVector<std::pair<Int, Int>> seen;
    for (int64_t step = 0; step < listLength; step += WarpSize) {
      Int position = first + phase.lane + step;
      Int id(code, elements.get(op.getIds(), code.indexOf(position.atMost(ids - 1), ids)));
      seen.emplace_back(position, id.atLeast(0).atMost(rows - 1));
    }
    Int count = code.integer(0);
    for (auto [position, id] : seen) {
      Value *found = code.both(position < ids, (id % owners).equals(owner));
      Value *finders =
          code.instruction("vote.sync.ballot.b32 $0, $1, 0xffffffff;", found, code.getInt32Ty())[0];
      code.when(found, [&] {
        code.storeShared(list + (count + countOf(code.CreateAnd(finders, lowerLanes))) * FindBytes,
                         {position, id});
      });
      count = count + countOf(finders);
    }
    return count;
  }

  void add(Phase &phase, Int list, Int first, Int length, const Index &column) {
    GpuCode &code = phase.code;
    Emitter elements = phase.elements();
    Value *base = phase.pointer(table);
    struct Row {
      Int id;
      Index index;
      Value *term, *total;
    };
    llvm::SmallVector<Row, 8> batch;
    for (int64_t i = 0; i < rowsAtOnce; ++i) {
      Code::Values find =
          code.loadShared(code.getInt32Ty(), list + (first + i).atMost(length - 1) * FindBytes, 2);
      Int id(code, find[1]);
      Index index = code.indexOf(id, rows) * width + column;
      Value *term = elements.get(op.getRows(), code.indexOf({code, find[0]}, ids) * width + column);
      batch.push_back({id, index, column.varies() ? code.widen(term) : term,
                       code.load(code.getFloatTy(), base, index)});
    }
    for (auto [i, row] : llvm::enumerate(batch)) {
      // An id that came earlier in the batch has a newer total than the one that was loaded.
      for (const Row &earlier : llvm::ArrayRef(batch).take_front(i))
        row.total = code.CreateSelect(earlier.id.equals(row.id), earlier.total, row.total);
      row.total = code.CreateFAdd(row.total, row.term);
      code.when(first + i < length, [&] { code.store(row.total, base, row.index); });
    }
  }

  KernelBuilder &builder;
  ScatterAddOp op;
  Memory table;
  int64_t ids, rows, width, lanes, units, warps, listLength, owners, rowsAtOnce;
};

} // namespace

Memory placeInPlace(KernelBuilder &builder, mlir::Operation *op) {
  Memory result = builder.placeFor(op->getResult(0));
  auto given = llvm::dyn_cast<mlir::BlockArgument>(op->getOperand(0));
  if (!given || !builder.usage.aliases.contains({given.getArgNumber(), result.pointer}))
    buildMap(builder, Store{op->getOperand(0), result});
  return result;
}

void buildScatterAdd(KernelBuilder &builder, ScatterAddOp op) {
  if (std::max(sizeOf(op.getIds()), sizeOf(op) / shapeOf(op)[0]) > INT32_MAX / 2 ||
      shapeOf(op)[0] > INT32_MAX) {
    builder.refusal = "its ids, rows or columns are more than 2^30";
    return;
  }
  ScatterSchedule(builder, op, placeInPlace(builder, op)).build();
}

} // namespace nc::ptx
