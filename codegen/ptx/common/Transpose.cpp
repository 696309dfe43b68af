// Writes a matrix of FP8 and its transpose in one pass. A thread turns 16 rows of 4 columns in its
// registers. A warp covers 64 rows of 32 columns, so all its loads and stores fill whole sectors.
#include "codegen/ptx/common/Schedules.h"
#include "dialect/ir/Narrow.h"

using llvm::Value;

namespace nc::ptx {

constexpr int64_t OwnRows = 16;
constexpr int64_t OwnColumns = 4;
constexpr int64_t Side = 128;
constexpr int64_t Threads = Side * Side / (OwnRows * OwnColumns);

/// Transposes the bytes of four words.
static std::array<Value *, 4> turn(GpuCode &code, llvm::ArrayRef<Value *> rows) {
  auto pick = [&](Value *a, Value *b, llvm::StringRef bytes) {
    return code.compute("prmt.b32 $0, $1, $2, " + bytes + ";", {a, b}, code.getInt32Ty());
  };
  std::array<Value *, 4> columns{};
  for (size_t half = 0; half < 2; ++half) {
    llvm::StringRef bytes = half == 0 ? "0x5140" : "0x7362";
    Value *upper = pick(rows[0], rows[1], bytes);
    Value *lower = pick(rows[2], rows[3], bytes);
    columns[2 * half] = pick(upper, lower, "0x5410");
    columns[2 * half + 1] = pick(upper, lower, "0x7632");
  }
  return columns;
}

static void buildPiece(Phase &phase, mlir::Value matrix, std::optional<Memory> plain, Memory turned,
                       const Index &band, const Index &unit) {
  GpuCode &code = phase.code;
  int64_t rows = shapeOf(matrix)[0], units = shapeOf(matrix)[1] / OwnColumns;
  auto wordOf = [&](int64_t row) { return (band * OwnRows + row) * units + unit; };
  Emitter elements = phase.elements();
  Code::Values words;
  for (int64_t row = 0; row < OwnRows; ++row)
    words.push_back(code.CreateBitCast(
        code.widen(elements.get(matrix, wordOf(row) * OwnColumns + code.lane(OwnColumns))),
        code.getInt32Ty()));
  std::array<Code::Values, OwnColumns> columns;
  for (int64_t row = 0; row < OwnRows; row += 4)
    for (auto [column, word] : llvm::zip(columns, turn(code, llvm::ArrayRef(words).slice(row, 4))))
      column.push_back(word);
  for (int64_t row = 0; plain && row < OwnRows; ++row)
    code.store(words[row], phase.pointer(*plain), wordOf(row));
  for (int64_t column = 0; column < OwnColumns; ++column)
    code.store(code.vectorFrom(columns[column]), phase.pointer(turned),
               (unit * OwnColumns + column) * (rows / 4) + band * 4 + code.lane(4));
}

void buildTransposes(KernelBuilder &builder) {
  // Anything else in the kernel might be written over an argument, or need a team.
  if (builder.pending.size() > 2 || !builder.kernel.getOps<ReduceOp>().empty())
    return;
  std::optional<Memory> plain, turned;
  mlir::Value matrix;
  for (const Store &store : builder.pending)
    if (mlir::Value source = transposedFp8(store.value)) {
      matrix = source;
      turned = store.to;
    }
  for (const Store &store : builder.pending)
    if (store.value == matrix && builder.alignmentOf(store.to) % OwnColumns == 0)
      plain = store.to;
  if (!turned || builder.pending.size() != (plain ? 2 : 1) ||
      builder.alignmentOf(*turned) % Chunk != 0)
    return;
  int64_t rows = shapeOf(matrix)[0], columns = shapeOf(matrix)[1];
  if (rows % OwnRows != 0 || columns % OwnColumns != 0 || std::max(rows, columns) > INT32_MAX / 2)
    return;

  if (!builder.choices.flag("transpose_in_registers", true, [&] {
        builder.choices.because("turning 16 x 4 bytes in registers fills whole sectors both ways");
        return true;
      }))
    return;
  builder.pending.clear();
  int64_t across = ceilDiv(columns, Side);
  builder.phase(ceilDiv(rows, Side) * across, Threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    Int block = code.narrow(phase.block);
    Int band = block / across * (Side / OwnRows) + phase.warp / 4 * 4 + phase.lane / 8;
    Int unit = block % across * (Side / OwnColumns) + phase.warp % 4 * 8 + phase.lane % 8;
    int64_t bands = rows / OwnRows, units = columns / OwnColumns;
    code.when(code.both(band < bands, unit < units), [&] {
      Index ownBand = code.indexOf(band, bands);
      buildPiece(phase, matrix, plain, *turned, ownBand, code.indexOf(unit, units));
    });
  });
}

} // namespace nc::ptx
