#include "passes/kernels/CountedRows.h"

#include "dialect/Attributes.h"
#include "dialect/ir/LinearLoss.h"
#include "dialect/ir/Rows.h"

using namespace mlir;

namespace nc {
namespace {

/// Positions pass through f32, and it holds no more.
constexpr int64_t MostTokens = 1 << 24;
constexpr int MostSteps = 256;

/// Builds masks of the elements that matter. Null stands for all of them.
class Needs {
public:
  using Sizes = ArrayRef<int64_t>;

  Needs(Build &b, Operation *loss) : b(b), loss(loss) {}

  Value both(Value x, Value y) { return x && y ? b.op<AndOp>(x, y) : x ? x : y; }

  Value either(Value x, Value y) { return x && y ? b.op<OrOp>(x, y) : Value(); }

  Value none(Sizes shape) {
    return b.splat(RankedTensorType::get(shape, b.builder.getI1Type()), 0);
  }

  /// Where `x` is not zero.
  Value where(Value x) {
    if (splatValue(x) || sizeOf(stripViews(x)) == 1 || !moveUp(x))
      return nullptr;
    bool isMask = typeOf(x).getElementType().isInteger(1);
    return isMask ? x : b.compare(Predicate::Ne, x, b.like(x, 0));
  }

  /// Where a zero in place of `x` would change a result.
  Value of(Value x) {
    Value mask = none(shapeOf(x));
    // The masks that are built here use values too.
    for (OpOperand *use : llvm::to_vector(llvm::make_pointer_range(x.getUses())))
      mask = mask ? either(mask, by(*use)) : nullptr;
    return mask;
  }

private:
  /// Looks only through ops that keep a zero finite, since a mask may be a product with 0.
  Value by(OpOperand &use) {
    Operation *user = use.getOwner();
    unsigned side = use.getOperandNumber();
    bool passes =
        isa<ReshapeOp, SliceOp, NegOp, AddOp, SubOp, MulOp, AndOp, ConvertOp, SelectOp>(user) ||
        (isa<DivOp>(user) && side == 0);
    if (!passes || user->getBlock() != loss->getBlock() || ++steps > MostSteps)
      return nullptr;
    Value mask = of(user->getResult(0));
    if (isa<MulOp, AndOp>(user))
      return both(mask, where(user->getOperand(1 - side)));
    if (Value holds = isa<SelectOp>(user) && side > 0 ? where(user->getOperand(0)) : nullptr)
      return both(mask, side == 1 ? holds : b.op<NotOp>(holds));
    if (auto slice = dyn_cast<SliceOp>(user); slice && mask)
      return b.pad(mask, slice.getAxis(), slice.getStart(), shapeOf(use.get())[slice.getAxis()]);
    return mask ? b.reshape(mask, shapeOf(use.get())) : nullptr;
  }

  /// Makes `x` known before the loss, unless it comes from the loss or from much work.
  bool moveUp(Value x) {
    Operation *op = x.getDefiningOp();
    if (!op || op->getBlock() != loss->getBlock() || op->isBeforeInBlock(loss))
      return true;
    if (!(isRowOp(op) || isa<GatherOp>(op)) || ++steps > MostSteps ||
        !llvm::all_of(op->getOperands(), [&](Value operand) { return moveUp(operand); }))
      return false;
    op->moveBefore(loss);
    return true;
  }

  Build &b;
  Operation *loss;
  int steps = 0;
};

} // namespace

Value countedRows(Build &b, Operation *loss) {
  ArrayRef<int64_t> shape = shapeOf(loss->getOperand(0)).drop_back();
  int64_t tokens = product(shape);
  auto general = dyn_cast<LinearLossOp>(loss);
  ValueRange values = general ? LinearLoss{general}.values() : loss->getResults().take_front();
  ValueRange seeds = general ? general.getSeeds() : loss->getOperands().drop_front(3);
  if (tokens > MostTokens ||
      llvm::any_of(llvm::concat<Value>(values, seeds), [&](Value x) { return sizeOf(x) > tokens; }))
    return nullptr;

  Needs needs(b, loss);
  Value counted = needs.none({tokens});
  auto flat = [&](Value mask) { return mask ? b.reshape(mask, {tokens}) : nullptr; };
  for (Value value : values)
    counted = needs.either(counted, flat(needs.of(value)));
  for (Value seed : seeds)
    counted = needs.either(counted, flat(needs.where(seed)));
  if (general)
    return counted;
  Value targets = loss->getOperand(2);
  return needs.both(counted, flat(b.compare(Predicate::Ge, targets, b.like(targets, 0))));
}

static Value gatherRows(Build &b, Value table, Value ids) {
  Type element = typeOf(table).getElementType();
  Value numbers = element.isInteger(1) ? b.convert(table, b.builder.getI32Type()) : table;
  Shape shape(shapeOf(table));
  shape[0] = sizeOf(ids);
  return b.convert(b.op<GatherOp>(typeOf(numbers).clone(shape), numbers, ids), element);
}

SmallVector<Value> buildCountedSlices(Build &b, Value counted, int64_t sliceRows, ValueRange inputs,
                                      TypeRange totals, SliceBody body) {
  int64_t rows = sizeOf(counted);
  Type i32 = b.builder.getI32Type(), f32 = b.builder.getF32Type();
  Value ones = b.convert(counted, i32), row = b.iota({rows}, 0, i32);
  auto running = b.op<CumsumOp>(ones, 0, /*reverse=*/false);
  Value upTo = decompose(b, running).front();
  running.erase();
  Value count = b.spread(b.slice(upTo, 0, rows - 1, 1), {rows});
  Value rank = b.select(counted, b.add(upTo, -1), b.add(count, b.sub(row, upTo)));

  // The short slice after the loop always runs, so it takes the first rows that count.
  auto rest = static_cast<double>(rows % sliceRows);
  Value place = b.add(rank, -rest);
  place = b.select(b.compare(Predicate::Lt, place, b.like(place, 0)),
                   b.add(place, static_cast<double>(rows)), place);
  Value isLive = b.convert(b.compare(Predicate::Lt, b.add(row, rest), count), i32);
  Value numbers = b.convert(row, f32);
  Value order = b.convert(b.op<ScatterAddOp>(b.like(numbers, 0), place, numbers), i32);

  SmallVector<Value> results =
      buildSlices(b, {rows, sliceRows, 1}, {isLive, order}, totals,
                  [&](Build &inner, int64_t length, ValueRange slices, ValueRange sums) {
                    auto parts = llvm::map_to_vector(
                        inputs, [&](Value input) { return gatherRows(inner, input, slices[1]); });
                    return body(inner, length, parts, sums);
                  });
  Operation *loop = &*b.builder.getInsertionPoint();
  while (!isa<LoopOp>(loop))
    loop = loop->getPrevNode();
  loop->setDiscardableAttr(attr::Skippable, b.builder.getUnitAttr());
  for (Value &joined : llvm::drop_begin(results, totals.size()))
    joined = orZero(b, b.spread(counted, shapeOf(joined)), gatherRows(b, joined, place));
  return results;
}

} // namespace nc
