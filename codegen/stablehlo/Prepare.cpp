#include "codegen/stablehlo/Prepare.h"

#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Decompose.h"

using namespace mlir;

namespace nc::stablehlo {

static Value clamp(Build &b, Value x, double low, double high) {
  return b.op<MinOp>(b.op<MaxOp>(x, b.like(x, low)), b.like(x, high));
}

/// StableHLO clamps the indices of a gather, but drops the updates of a scatter.
static void clampIndices(Build &b, OpOperand &indices, int64_t size) {
  auto last = static_cast<double>(std::min<int64_t>(size - 1, INT32_MAX));
  indices.set(clamp(b, indices.get(), 0, last));
}

static Value equals(Build &b, Value x, double number) {
  return b.compare(Predicate::Eq, x, b.like(x, number));
}

/// StableHLO has no erf. This is the rational function that XLA takes for it in f32.
static Value erf(Build &b, Value x) {
  x = clamp(b, x, -3.7439211627767994, 3.7439211627767994);
  Value square = b.mul(x, x);
  auto polynomial = [&](ArrayRef<double> coefficients) {
    Value sum = b.like(x, coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = b.add(b.mul(sum, square), coefficient);
    return sum;
  };
  Value above = polynomial({2.2905065861350646e-4, 3.4082910107109506e-3, 0.050955695062380861,
                            0.18520832239976145, 1.128379143519084});
  Value below = polynomial({-1.1791602954361697e-7, 2.3547966471313185e-5, 1.0179625278914885e-3,
                            0.014070470171167667, 0.11098505178285362, 0.49746925110067538, 1});
  return clamp(b, b.div(b.mul(x, above), below), -1, 1);
}

static Value divideIntegers(Build &b, Value x, Value y) {
  Value byZero = equals(b, y, 0), negates = equals(b, y, -1);
  Value quotient = b.div(x, b.select(b.op<OrOp>(byZero, negates), b.like(y, 1), y));
  return b.select(byZero, b.like(x, 0), b.select(negates, b.op<NegOp>(x), quotient));
}

static Value toInteger(Build &b, Value x) {
  constexpr double LargestBelow = 0x1p31 - 128;
  Value number = b.select(b.compare(Predicate::Ne, x, x), b.like(x, 0), x);
  Value whole = b.convert(clamp(b, number, INT32_MIN, LargestBelow), b.builder.getI32Type());
  return b.select(b.compare(Predicate::Gt, x, b.like(x, LargestBelow)), b.like(whole, INT32_MAX),
                  whole);
}

static Value tabulate(Build &b, TableOp table) {
  Elements exact = std::move(interpret(table.getBody().front(), {}).front());
  std::vector<float> rounded(exact.begin(), exact.end());
  return b.op<ConstantOp>(DenseElementsAttr::get(typeOf(table), ArrayRef(rounded)));
}

/// Null for an op that stays.
static Value replacementOf(Build &b, Operation *op) {
  auto isInteger = [](Value value) { return typeOf(value).getElementType().isInteger(32); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](StopGradientOp stop) { return stop.getInput(); })
      .Case([&](TableOp table) { return tabulate(b, table); })
      .Case([&](ErfOp) { return erf(b, op->getOperand(0)); })
      .Case([&](DivOp div) {
        return isInteger(div) ? divideIntegers(b, div.getLhs(), div.getRhs()) : Value();
      })
      .Case([&](ConvertOp convert) {
        bool truncates = isInteger(convert) && typeOf(convert.getInput()).getElementType().isF32();
        return truncates ? toInteger(b, convert.getInput()) : Value();
      })
      .Case([&](ScatterAddOp scatter) {
        clampIndices(b, scatter.getIdsMutable(), shapeOf(scatter)[0]);
        return Value();
      })
      .Case([&](ScatterOp scatter) {
        clampIndices(b, scatter.getIndicesMutable(), shapeOf(scatter)[scatter.getAxis()]);
        return Value();
      })
      .Default(Value());
}

void prepare(Block &block) {
  OpBuilder builder(block.getParentOp()->getContext());
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!op.hasTrait<Composite>())
      continue;
    builder.setInsertionPoint(&op);
    Build build(builder, op.getLoc());
    op.replaceAllUsesWith(decompose(build, &op));
    op.erase();
  }
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPoint(&op);
    Build build(builder, op.getLoc());
    if (auto loop = dyn_cast<LoopOp>(op)) {
      prepare(loop.getBody().front());
    } else if (Value replacement = replacementOf(build, &op)) {
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
    }
  }
}

} // namespace nc::stablehlo
