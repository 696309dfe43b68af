// Moves the packing of matrices into an entry that runs once.
#include "dialect/Attributes.h"
#include "dialect/ir/Decoding.h"
#include "passes/Marks.h"
#include "passes/decode/Entries.h"

using namespace mlir;

namespace nc {
namespace {

/// Rounding a smaller matrix, such as a gate's, would save no time.
constexpr int64_t SmallestInt8 = 4096;

/// The values that depend on nothing but parameters.
llvm::DenseSet<Value> findWeights(func::FuncOp forward) {
  llvm::DenseSet<Value> weights;
  for (BlockArgument argument : forward.getArguments())
    if (isParameter(argument))
      weights.insert(argument);
  for (Operation &op : forward.front())
    if (llvm::all_of(op.getOperands(), [&](Value operand) { return weights.contains(operand); }))
      weights.insert(op.result_begin(), op.result_end());
  return weights;
}

bool isTransposedArgument(Value matrix) {
  auto transpose = matrix.getDefiningOp<TransposeOp>();
  return transpose && transpose.getOrder()[0] == 1 && isa<BlockArgument>(transpose.getInput());
}

/// Gives the words of `nc.unpack_bytes`, and what each column must be multiplied by.
std::pair<Value, Value> quantize(Build &b, Value matrix, int64_t width, int64_t group) {
  int64_t units = ceilDiv(shapeOf(matrix)[0], group), panels = ceilDiv(shapeOf(matrix)[1], width);
  Value scales = b.mul(b.reduce(Reduction::Max, b.op<AbsOp>(matrix), {0}), 1.0 / 127);
  scales = b.op<MaxOp>(scales, b.like(scales, 1e-30));
  Value rounded = b.op<RoundOp>(b.div(matrix, b.broadcast(scales, shapeOf(matrix), {1})));
  Value bytes = b.convert(rounded, b.builder.getI32Type());
  Value negative = b.compare(Predicate::Lt, bytes, b.like(bytes, 0));
  bytes = b.pad(b.select(negative, b.add(bytes, 256), bytes), 1, 0, panels * width);
  bytes = b.reshape(b.pad(bytes, 0, 0, units * group),
                    {units, group, panels, width * group / 4, 4 / group});
  bytes = b.transpose(bytes, {2, 0, 3, 4, 1});
  Value words;
  for (int64_t byte : {3, 2, 1, 0}) {
    Value own = b.slice(b.slice(bytes, 3, byte / group, 1), 4, byte % group, 1);
    words = words ? b.add(b.mul(words, 256), own) : own;
  }
  return {b.reshape(words, {panels, units, width * group / 4}), scales};
}

class Extractor {
public:
  Extractor(func::FuncOp forward, const WeightFormat &format)
      : forward(forward), format(format), prepare(forward.clone(copies)) {}

  void rewrite(MatmulOp matmul) {
    Value matrix = matmul.getRhs();
    bool rounds = format.int8 && sizeOf(matrix) >= SmallestInt8;
    if (!rounds && format.width == 0)
      return;
    matmul->setDiscardableAttr(attr::Streamed, UnitAttr::get(matmul.getContext()));
    if (!rounds && format.width == 1 && !storesBf16(matmul) && isTransposedArgument(matrix))
      return;
    Stored &stored = known[{matrix, matmul.getReads()}];
    if (!stored.panels)
      stored = store(matmul, rounds);

    OpBuilder builder(matmul);
    Build b(builder, matmul.getLoc());
    if (!rounds) {
      matmul.getRhsMutable().assign(format.width == 1
                                        ? b.flip(b.convert(stored.panels, builder.getF32Type()))
                                        : Value(b.op<UnpackOp>(matrix.getType(), stored.panels)));
      return;
    }
    matmul.getRhsMutable().assign(
        b.op<UnpackBytesOp>(matrix.getType(), stored.panels, inIntegers()));
    matmul.setReads(Precision::F32);
    // Each row has its own step, so no token changes another's numbers.
    if (inIntegers())
      matmul.getLhsMutable().assign(b.op<RoundRowsOp>(matmul.getLhs()));
    builder.setInsertionPointAfter(matmul);
    Value scaled = b.mul(matmul, b.broadcast(stored.scales, shapeOf(matmul), {rankOf(matmul) - 1}));
    matmul.getResult().replaceAllUsesExcept(scaled, scaled.getDefiningOp());
  }

  func::FuncOp finish() {
    if (results.empty()) {
      prepare.erase();
      return nullptr;
    }
    setResults(prepare, results);
    return prepare;
  }

private:
  /// Arguments of `forward`.
  struct Stored {
    Value panels, scales;
  };

  bool inIntegers() const { return format.i16 && format.width > 1; }

  bool storesBf16(MatmulOp matmul) const {
    return format.bf16 && matmul.getReads() == Precision::BF16;
  }

  Stored store(MatmulOp matmul, bool rounds) {
    OpBuilder builder(prepare.front().getTerminator());
    Build b(builder, matmul.getLoc());
    Value matrix = copies.lookup(matmul.getRhs());
    int64_t depth = shapeOf(matrix)[0], columns = shapeOf(matrix)[1];
    if (rounds) {
      auto [words, scales] = quantize(b, matrix, roundUp(format.width ? format.width : columns, 4),
                                      inIntegers() ? 2 : 1);
      return {keep("panels", words), keep("scales", scales)};
    }
    Type element = storesBf16(matmul) ? Type(builder.getBF16Type()) : builder.getF32Type();
    if (format.width == 1)
      return {keep("columns", b.convert(b.flip(matrix), element)), nullptr};
    int64_t perUnit = storesBf16(matmul) ? 2 : 1;
    auto type = RankedTensorType::get(
        {ceilDiv(columns, format.width), ceilDiv(depth, perUnit), format.width, perUnit}, element);
    return {keep("panels", b.op<PackOp>(type, matrix, matmul.getReads())), nullptr};
  }

  Value keep(StringRef kind, Value value) {
    results.emplace_back(llvm::formatv("packed.{0}.{1}", known.size() - 1, kind), value);
    return addArgument(forward, value.getType(), results.back().first, "state");
  }

  func::FuncOp forward;
  const WeightFormat &format;
  IRMapping copies;
  func::FuncOp prepare;
  NamedValues results;
  llvm::DenseMap<std::pair<Value, Precision>, Stored> known;
};

} // namespace

func::FuncOp extractWeights(func::FuncOp forward, const Timeline &timeline,
                            const WeightFormat &format) {
  llvm::DenseSet<Value> weights = findWeights(forward);
  Extractor extractor(forward, format);
  for (const auto &[op, cut] : timeline.ops)
    if (auto matmul = dyn_cast<MatmulOp>(op); matmul && rankOf(matmul.getRhs()) == 2 &&
                                              cut.operands[1] == NoAxis &&
                                              weights.contains(matmul.getRhs()))
      extractor.rewrite(matmul);
  return extractor.finish();
}

} // namespace nc
