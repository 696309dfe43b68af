#include "codegen/emit/ScoreCode.h"

using llvm::Value;

namespace nc {

/// In a tensor whose axes of size 1 stand for any position.
static Index broadcastIndex(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<Index> positions) {
  Index index;
  for (auto [size, position] : llvm::zip(shape, positions))
    if (size > 1)
      index = index * size + position;
  return index;
}

ScoreCode::ScoreCode(Code &code, Emitter &elements, const ScoreFunction &function,
                     const Bounds &bounds, const ScorePlace &place)
    : code(code), place(place) {
  Maths maths(code);
  for (auto [argument, value] : llvm::zip(function.region.getArguments(), place.arguments))
    values[argument] = value;
  auto read = [&](int64_t capture) {
    mlir::Value tensor = function.captures[capture];
    return elements.get(tensor, indexIn(shapeOf(tensor), capture));
  };
  for (int64_t capture : llvm::seq(std::ssize(function.captures)))
    if (mlir::Value argument = function.argumentOf(capture); rankOf(argument) == 0)
      values[argument] = read(capture);

  for (mlir::Operation &op : function.region.front().without_terminator()) {
    mlir::Value result = op.getResult(0);
    Value *value = nullptr;
    if (std::optional<double> number = splatValue(result)) {
      value = maths.constant(result, *number);
    } else if (auto lookup = llvm::dyn_cast<GatherOp>(op)) {
      mlir::Value row = lookup.getTable();
      int64_t capture = llvm::cast<mlir::BlockArgument>(row).getArgNumber() - FirstCapture;
      lookups[capture] = indexOfLookup(lookup);
      value = read(capture);
    } else {
      auto inputs =
          llvm::map_to_vector(Maths::inputsOf(&op), [&](mlir::Value x) { return values.at(x); });
      value = maths.apply(&op, inputs, bounds.of(op.getOperand(0)));
    }
    values[result] = value;
  }
}

Index ScoreCode::indexIn(llvm::ArrayRef<int64_t> shape, int64_t capture) const {
  return broadcastIndex(shape,
                        {place.batch, place.head, place.query, place.key, lookups.lookup(capture)});
}

Index ScoreCode::indexOfLookup(GatherOp lookup) {
  int64_t last = sizeOf(lookup.getTable()) - 1;
  if (std::optional<int64_t> offset = distanceOffset(lookup);
      offset && place.offset && !place.key.varies()) {
    int64_t lastKey = place.keys - 1;
    Value *keysAfter = code.CreateSub(code.number(lastKey), code.valueOf(place.key));
    Index index = place.query + code.atom(keysAfter, lastKey) + (*offset + *place.offset - lastKey);
    if (index.min() >= 0 && index.max() <= last)
      return index;
  }
  Value *index = values.at(lookup.getIds());
  index = code.most(index, Maths::like(index, 0));
  index = code.least(index, Maths::like(index, std::min<double>(last, INT32_MAX)));
  return code.atom(code.CreateZExt(index, index->getType()->getWithNewBitWidth(64)), last,
                   place.query.mask());
}

Value *isAnyLive(Code &code, Emitter &elements, mlir::Value live, const Index &batch,
                 const Index &head, Value *firstQuery, Value *queriesEnd, Value *firstKey,
                 Value *keysEnd) {
  llvm::ArrayRef<int64_t> shape = shapeOf(live);
  auto anyTile = [&](Value *first, Value *end, ScoreAxis axis,
                     llvm::function_ref<Value *(const Index &)> isLive) {
    auto tileOf = [&](Value *at) { return code.CreateUDiv(at, code.number(LiveTile)); };
    return code.loop(tileOf(first), tileOf(code.plus(end, LiveTile - 1)), 1, {code.getFalse()},
                     [&](Value *tile, const Code::Values &found) -> Code::Values {
                       return {code.CreateOr(found[0], isLive(code.atom(tile, shape[axis] - 1)))};
                     })[0];
  };
  return anyTile(firstQuery, queriesEnd, QueryAxis, [&](const Index &row) {
    return anyTile(firstKey, keysEnd, KeyAxis, [&](const Index &column) {
      return elements.get(live, broadcastIndex(shape, {batch, head, row, column}));
    });
  });
}

} // namespace nc
