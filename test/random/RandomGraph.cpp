#include "test/random/RandomGraph.h"

#include "dialect/Attributes.h"
#include "dialect/ir/Decompose.h"
#include "test/random/AlongAxis.h"
#include "test/random/AttentionEdits.h"
#include "test/random/Losses.h"
#include "test/random/Pool.h"

using namespace mlir;

namespace nc {
namespace {

/// Each step gives a new value. The steps keep numbers near 1 and inside each op's domain, since
/// NaNs and wide tolerances would hide faults.
class Grower {
public:
  Grower(Build &build, Pool &pool, bool isDifferentiated)
      : b(build), pool(pool), isDifferentiated(isDifferentiated), usesBf16(pool.chance(12)) {}

  Value step() {
    static constexpr std::pair<int, Value (Grower::*)()> Steps[] = {
        {12, &Grower::unary},     {18, &Grower::binary},     {3, &Grower::integerMaths},
        {5, &Grower::select},     {2, &Grower::convert},     {1, &Grower::random},
        {3, &Grower::broadcast},  {5, &Grower::reshape},     {5, &Grower::transpose},
        {5, &Grower::sliceOrPad}, {3, &Grower::concat},      {3, &Grower::atOffset},
        {3, &Grower::gather},     {2, &Grower::scatter},     {7, &Grower::reduce},
        {11, &Grower::matmul},    {6, &Grower::rowOp},       {1, &Grower::rope},
        {3, &Grower::attention},  {2, &Grower::crossEntropy}};
    if (pool.drawsExtra(12))
      return growAlongAxis(b, pool);
    if (pool.drawsExtra(8))
      return growLoss(b, pool);
    if (pool.drawsExtra(5))
      return growEditedAttention(b, pool);
    int64_t ticket = pool.between(1, 100);
    const auto *chosen =
        llvm::find_if(Steps, [&](auto step) { return (ticket -= step.first) <= 0; });
    return (this->*chosen->second)();
  }

private:
  //===--- Pointwise maths ---===//

  Value positive(Value x) { return b.add(pool.chance(50) ? b.mul(x, x) : b.op<AbsOp>(x), 0.5); }

  template <typename... Ops, typename... Args> Value anyOf(Args... args) {
    int64_t chosen = pool.between(1, sizeof...(Ops));
    Value result;
    ((--chosen == 0 ? result = b.op<Ops>(args...) : result), ...);
    return result;
  }

  Value unary() { return unaryOf(pool.pick(pool.f32)); }

  Value unaryOf(Value x) {
    if (pool.chance(50))
      return anyOf<NegOp, AbsOp, TanhOp, SigmoidOp, ErfOp, SinOp, CosOp>(x);
    if (pool.chance(35))
      return anyOf<LogOp, SqrtOp, RsqrtOp>(positive(x));
    if (pool.chance(30))
      return b.op<ExpOp>(b.op<MinOp>(x, b.like(x, 1.75)));
    if (pool.chance(35))
      return anyOf<FloorOp, RoundOp, StopGradientOp>(x);
    if (pool.chance(30))
      return b.op<PowOp>(x, b.like(x, pool.oneOf({1, 2, 2, 3})));
    Value relu = b.op<MaxOp>(x, b.like(x, 0));
    return pool.chance(50) ? b.mul(relu, relu) : relu;
  }

  Value binary() {
    Value x = pool.pick(pool.f32), y = pool.like(x);
    if (pool.chance(50))
      std::swap(x, y);
    if (pool.chance(12))
      return b.div(x, positive(y));
    if (pool.chance(5))
      return b.op<PowOp>(positive(x), b.op<TanhOp>(y));
    return anyOf<AddOp, AddOp, SubOp, MulOp, MulOp, MaxOp, MinOp>(x, y);
  }

  Value integerMaths() {
    Value x =
        pool.chance(50) ? pool.pick(pool.i32) : pool.obtain(shapeOf(pool.pick(pool.f32)), pool.i32);
    if (pool.chance(20))
      return anyOf<NegOp, AbsOp>(x);
    return anyOf<AddOp, SubOp, MulOp, DivOp, MaxOp, MinOp>(x, pool.like(x));
  }

  Value mask(ArrayRef<int64_t> shape) {
    if (pool.chance(15))
      return pool.obtain(shape, pool.i1);
    if (pool.chance(10))
      return b.op<NotOp>(mask(shape));
    if (pool.chance(15))
      return anyOf<AndOp, OrOp>(mask(shape), mask(shape));
    Value x = pool.obtain(shape, pool.chance(60) ? pool.f32 : pool.i32);
    return b.compare(static_cast<Predicate>(pool.between(0, getMaxEnumValForPredicate())), x,
                     pool.like(x));
  }

  Value select() {
    Value x = pool.pickAny(), condition = mask(shapeOf(x));
    pool.add(condition);
    return b.select(condition, x, pool.like(x));
  }

  Value convert() {
    Value x = pool.pick(pool.oneOf({pool.f32, pool.i32, pool.i1}));
    return b.op<ConvertOp>(typeOf(x).clone(pool.oneOf({pool.f32, pool.f32, pool.i32, pool.i1})), x);
  }

  Value random() {
    Value x = pool.pick(pool.f32);
    return b.mul(x,
                 b.op<RandomOp>(x.getType(), pool.obtain({}, pool.i32), pool.obtain({}, pool.i32)));
  }

  //===--- Moving elements ---===//

  Value broadcast() {
    Value x = pool.pickAny();
    Shape shape, axes;
    int64_t added = rankOf(x) < 5 ? pool.axis(rankOf(x) + 1) : -1, elements = sizeOf(x);
    auto grow = [&] {
      shape.push_back(pool.size(std::min<int64_t>(pool.room(elements), 300)));
      elements *= shape.back();
    };
    for (int64_t i = 0; i <= rankOf(x); ++i) {
      if (i == added)
        grow();
      if (i == rankOf(x))
        break;
      axes.push_back(std::ssize(shape));
      if (shapeOf(x)[i] == 1 && pool.chance(50))
        grow();
      else
        shape.push_back(shapeOf(x)[i]);
    }
    return b.broadcast(x, shape, axes);
  }

  int64_t divisorOf(int64_t size) {
    int64_t divisor = pool.between(1, std::min<int64_t>(size, 70));
    while (size % divisor != 0)
      --divisor;
    return divisor;
  }

  /// Splits an axis, merges two, or both, which no index map can follow.
  Value reshape() {
    Value x = pool.pickAny(1);
    Shape shape(shapeOf(x));
    int64_t axis = pool.axis(rankOf(x));
    bool merges = axis > 0 && pool.chance(60);
    if (merges) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis--);
    }
    if (shape.size() < 5 && (!merges || pool.chance(40))) {
      int64_t divisor = divisorOf(shape[axis]);
      shape[axis] /= divisor;
      shape.insert(shape.begin() + axis + pool.between(0, 1), divisor);
    }
    return b.reshape(x, shape);
  }

  Value transpose() {
    Value x = pool.pickAny(2);
    auto order = llvm::to_vector(llvm::seq(rankOf(x)));
    for (int swaps = 0; swaps < 3; ++swaps)
      std::swap(order[pool.axis(rankOf(x))], order[pool.axis(rankOf(x))]);
    return llvm::is_sorted(order) ? b.flip(x) : b.transpose(x, order);
  }

  /// A length that keeps `x` small enough when it is added along `axis`.
  int64_t extraLength(Value x, int64_t axis) {
    return pool.size(std::min<int64_t>(pool.room(sizeOf(x) / shapeOf(x)[axis]), 70));
  }

  Value sliceOrPad() {
    Value x = pool.pickAny(1);
    int64_t axis = pool.axis(rankOf(x)), size = shapeOf(x)[axis];
    if (pool.chance(65)) {
      int64_t length = pool.size(size);
      return b.slice(x, axis, pool.between(0, size - length), length);
    }
    int64_t extra = extraLength(x, axis);
    return b.pad(x, axis, pool.oneOf({int64_t{0}, extra, pool.between(0, extra)}), size + extra);
  }

  Value concat() {
    Value x = pool.pickAny(1);
    int64_t axis = pool.axis(rankOf(x));
    SmallVector<Value> parts{x};
    for (int64_t count = pool.oneOf({1, 1, 2, 3}); count > 0; --count) {
      Shape shape(shapeOf(x));
      if (pool.room(sizeOf(x)) < 2 || pool.chance(60))
        shape[axis] = extraLength(x, axis);
      parts.insert(parts.begin() + pool.between(0, std::ssize(parts)),
                   pool.obtain(shape, typeOf(x).getElementType()));
    }
    return b.concat(parts, axis);
  }

  Value atOffset() {
    Value x = pool.pickAny(1);
    int64_t axis = pool.axis(rankOf(x));
    Shape shape(shapeOf(x));
    Value start = pool.indices({}, shape[axis]);
    shape[axis] = pool.size(shape[axis]);
    if (pool.chance(50))
      return b.op<DynamicSliceOp>(typeOf(x).clone(shape), x, start, axis);
    return b.op<UpdateOp>(x, pool.obtain(shape, typeOf(x).getElementType()), start, axis);
  }

  /// Ids into `table`, and the shape of the rows that they pick.
  std::pair<Value, Shape> idsFor(Value table) {
    int64_t rows = shapeOf(table).front(), room = pool.room(sizeOf(table) / rows);
    Shape shape = pool.shape(pool.between(0, std::min<int64_t>(2, 6 - rankOf(table))));
    for (int64_t &size : shape) {
      size = std::min(size, room);
      room /= size;
    }
    Value ids = pool.indices(shape, rows);
    llvm::append_range(shape, shapeOf(table).drop_front());
    return {ids, shape};
  }

  Value gather() {
    Value table = pool.chance(40) ? pool.parameter({pool.size(70), pool.size(70)})
                                  : pool.pick(pool.chance(85) ? pool.f32 : pool.i32, 1);
    auto [ids, shape] = idsFor(table);
    return b.op<GatherOp>(typeOf(table).clone(shape), table, ids);
  }

  Value scatter() {
    Value table = pool.pick(pool.f32, 1);
    auto [ids, shape] = idsFor(table);
    return b.op<ScatterAddOp>(table, ids, pool.obtain(shape, pool.f32));
  }

  //===--- Sums ---===//

  /// Often gives the result back to the input, as a norm does.
  Value reduce() {
    Value x = pool.pick(pool.chance(90) ? pool.f32 : pool.i32, 1);
    int64_t chosen = pool.chance(40) ? rankOf(x) - 1 : pool.axis(rankOf(x));
    Shape axes, kept;
    for (int64_t axis : llvm::seq(rankOf(x)))
      (axis == chosen || pool.chance(20) ? axes : kept).push_back(axis);
    Reduction kind = pool.chance(70) ? Reduction::Sum : Reduction::Max;
    Value total = b.reduce(kind, x, axes);
    int64_t terms = sizeOf(x) / sizeOf(total);
    if (kind == Reduction::Sum && terms > 8 && typeOf(x).getElementType() == pool.f32)
      total = b.mul(total, 1 / static_cast<double>(terms));
    if (pool.chance(50))
      return total;
    if (pool.chance(30))
      pool.add(total);
    return anyOf<SubOp, MulOp>(x, b.broadcast(total, shapeOf(x), kept));
  }

  Precision reads() { return usesBf16 && pool.chance(80) ? Precision::BF16 : Precision::F32; }

  Value matmul() {
    Value x = pool.pick(pool.f32, 2);
    int64_t depth = shapeOf(x).back(), rows = shapeOf(x)[rankOf(x) - 2];
    auto scaled = [&](Value y) { return b.mul(y, 1 / std::sqrt(depth)); };
    if (pool.chance(15) && pool.room(sizeOf(x) / depth) >= rows)
      return scaled(b.matmul(x, b.flip(x), reads()));
    Shape shape(shapeOf(x).take_front(pool.chance(65) ? 0 : pool.between(0, rankOf(x) - 2)));
    int64_t room = pool.room(std::max(sizeOf(x) / depth, product(shape) * depth));
    int64_t columns = pool.size(std::min<int64_t>(2 * room, 600));
    if (shape.empty() && pool.chance(70)) {
      Value weight = pool.chance(50) ? pool.parameter({depth, columns})
                                     : b.flip(pool.parameter({columns, depth}));
      Value y = b.matmul(x, weight, reads());
      return depth > 16 * columns ? scaled(y) : y;
    }
    shape.append({depth, columns});
    return scaled(b.matmul(x, pool.obtain(shape, pool.f32), reads()));
  }

  //===--- Composites ---===//

  /// The composite's first result, or that of its primitives, which the compiler may raise again.
  Value maybeDecomposed(Operation *op) {
    if (pool.chance(65))
      return op->getResult(0);
    Value result = decompose(b, op).front();
    op->erase();
    return result;
  }

  FloatAttr eps() { return b.builder.getF32FloatAttr(pool.oneOf({1e-6F, 1e-5F, 1e-2F})); }

  Value rowOp() {
    Value x = pool.pick(pool.f32, 1);
    switch (pool.between(0, 4)) {
    case 0:
      return maybeDecomposed(b.op<RmsNormOp>(x, eps()));
    case 1:
      // In primitives its gradient is NaN at a row of zeros.
      return b.op<L2NormOp>(x, eps());
    case 2:
      return maybeDecomposed(b.op<SoftcapOp>(x, APFloat(pool.oneOf({0.5F, 1.0F, 3.0F, 15.0F}))));
    case 3:
      return maybeDecomposed(b.op<SoftmaxOp>(x));
    default:
      return maybeDecomposed(b.op<ShiftOp>(x, pool.axis(rankOf(x))));
    }
  }

  /// An earlier value as `[batch, time, head, width]`, or a new one.
  Value heads(bool evenWidth) {
    Value x = pool.pick(pool.f32);
    if (rankOf(x) == 3) {
      int64_t count = divisorOf(std::gcd(shapeOf(x)[2], 12));
      x = b.reshape(x, {shapeOf(x)[0], shapeOf(x)[1], count, shapeOf(x)[2] / count});
    }
    if (rankOf(x) == 4 && sizeOf(x) / shapeOf(x)[3] * shapeOf(x)[1] <= 4 * pool.room(1) &&
        !(evenWidth && shapeOf(x)[3] % 2))
      return x;
    int64_t batch = std::min<int64_t>(pool.shape(1).front(), pool.oneOf({2, 12}));
    int64_t count = pool.oneOf({1, 1, 2, 3, 4, 6}), width = pool.size(70);
    int64_t time = pool.size(4 * static_cast<int64_t>(std::sqrt(pool.room(batch * count))));
    return pool.argument(
        {batch, std::min<int64_t>(time, 300), count, roundUp(width, 1 + evenWidth)}, pool.f32);
  }

  SmallVector<Value> ropeTables(Value x) {
    Shape shape{shapeOf(x)[1], shapeOf(x)[3] / 2};
    Value steps = b.op<ExpOp>(b.mul(b.iota(shape, 1, pool.f32), -0.75));
    Value angles = b.mul(b.iota(shape, 0, pool.f32), steps);
    return {b.op<CosOp>(angles), b.op<SinOp>(angles)};
  }

  Value rope() {
    Value x = heads(/*evenWidth=*/true);
    SmallVector<Value> tables = ropeTables(x);
    return maybeDecomposed(b.op<RopeOp>(x, tables[0], tables[1]));
  }

  /// Fills a score or a logit region.
  void fillRegion(Region &region, int positions, double scale) {
    OpBuilder::InsertionGuard guard(b.builder);
    Block *block = b.builder.createBlock(&region);
    Value x = block->addArgument(RankedTensorType::get({}, pool.f32), b.loc);
    for (int i = 0; i < positions; ++i)
      block->addArgument(RankedTensorType::get({}, pool.i32), b.loc);
    if (scale != 1)
      x = b.mul(x, scale);
    if (pool.chance(35)) {
      double cap = pool.oneOf({1, 5, 30});
      x = b.mul(b.op<TanhOp>(b.div(x, b.like(x, cap))), cap);
    } else if (pool.chance(15)) {
      x = unaryOf(x);
    }
    if (positions && pool.chance(25)) {
      Value slope = b.op<ExpOp>(b.add(b.op<NegOp>(b.convert(block->getArgument(1), pool.f32)), -3));
      Value distance = b.op<AbsOp>(b.sub(block->getArgument(2), block->getArgument(3)));
      x = b.sub(x, b.mul(slope, b.convert(distance, pool.f32)));
    }
    b.op<YieldOp>(x);
  }

  void chooseMask(AttentionOp op, int64_t queries, int64_t keys) {
    op.setCausal(pool.chance(70));
    if (pool.chance(40)) {
      op.setWindow(pool.size(keys + 1));
      op.setLeading(pool.chance(35) ? pool.size(keys) : 0);
    }
    if (pool.chance(queries == keys ? 10 : 70))
      op.setOffset(pool.chance(60) ? keys - queries : pool.between(-3, keys + 3));
  }

  Value attention() {
    bool hasRope = pool.chance(35);
    Value q = heads(hasRope);
    ArrayRef<int64_t> shape = shapeOf(q);
    int64_t keys = hasRope || pool.chance(65) ? shape[1] : pool.size(2 * shape[1] + 20);
    int64_t keyHeads = divisorOf(shape[2]), width = pool.chance(70) ? shape[3] : pool.size(70);
    SmallVector<Value> operands{q, pool.obtain({shape[0], keys, keyHeads, shape[3]}, pool.f32),
                                pool.obtain({shape[0], keys, keyHeads, width}, pool.f32)};
    if (hasRope)
      operands.append(ropeTables(q));
    Type types[] = {typeOf(q).clone({shape[0], shape[1], shape[2], width}),
                    typeOf(q).clone({shape[0], shape[2], shape[1]})};
    auto op = b.op<AttentionOp>(TypeRange(types), operands, ArrayRef<NamedAttribute>());
    op.setReads(reads());
    chooseMask(op, shape[1], keys);
    if (pool.chance(40)) {
      op.setNorm(pool.oneOf({Norm::Rms, Norm::L2}));
      op.setEpsAttr(eps());
      op.setRopeFirst(hasRope && pool.chance(50));
    }
    fillRegion(op.getScore(), 3, op.getNorm() == Norm::L2 ? 1 : 1 / std::sqrt(shape[3]));
    if (isDifferentiated || pool.chance(80))
      return op.getNorm() == Norm::L2 ? op.getOut() : maybeDecomposed(op);
    pool.add(op.getLse());
    return op.getOut();
  }

  Value crossEntropy() {
    Value x = pool.pick(pool.f32, 2);
    ArrayRef<int64_t> tokens = shapeOf(x).drop_back();
    int64_t width = shapeOf(x).back();
    int64_t classes =
        pool.size(std::min<int64_t>(4 * pool.room(std::max(product(tokens), width)), 1100));
    int64_t columns = roundUp(classes, pool.oneOf({1, 1, 8, 64}));
    Value weight = pool.chance(50) ? pool.parameter({width, columns})
                                   : b.flip(pool.parameter({columns, width}));
    auto op = b.op<LinearCrossEntropyOp>(typeOf(x).clone(tokens), x, weight,
                                         pool.indices(tokens, classes), classes, reads());
    fillRegion(op.getLogit(), 0, pool.oneOf({1.0, 1.0, 0.25}));
    return maybeDecomposed(op);
  }

  Build &b;
  Pool &pool;
  bool isDifferentiated;
  bool usesBf16;
};

} // namespace

/// What nothing reads, and a few values that something does.
static SmallVector<Value> chooseResults(Pool &pool) {
  SmallVector<Value> results;
  for (Value value : pool.values)
    if (value.use_empty() || pool.chance(6))
      results.push_back(value);
  if (results.empty() || pool.chance(5))
    results.push_back(pool.values.back());
  return results;
}

/// One number that depends on every element of `results`.
static Value lossOf(Build &b, Pool &pool, ArrayRef<Value> results) {
  Value loss;
  for (Value result : results) {
    Value x = b.convert(result, pool.f32);
    if (pool.chance(80))
      x = b.mul(x, pool.chance(25) ? x : pool.argument(shapeOf(x), pool.f32));
    x = b.reduce(Reduction::Sum, x, llvm::to_vector(llvm::seq(rankOf(x))));
    x = b.mul(x, 1 / std::sqrt(sizeOf(result)));
    loss = loss ? b.add(loss, x) : x;
  }
  return loss;
}

/// The results of `nc.grad`, with some gradients turned into updates of their parameters.
static SmallVector<Value> differentiate(Build &b, Pool &pool, func::FuncOp body,
                                        ValueRange inputs) {
  SmallVector<int64_t> wrt;
  SmallVector<Type> types(body.getResultTypes());
  for (auto [i, input] : llvm::enumerate(inputs)) {
    int percent = pool.argumentAttributes[i].get(attr::Role) ? 95 : 60;
    if (typeOf(input).getElementType() == pool.f32 && (wrt.empty() || pool.chance(percent))) {
      wrt.push_back(static_cast<int64_t>(i));
      types.push_back(input.getType());
    }
  }
  SmallVector<Value> results = b.op<GradOp>(types, body.getName(), inputs, wrt).getResults();
  for (auto [i, gradient] : llvm::zip(wrt, llvm::drop_begin(results, body.getNumResults())))
    if (pool.chance(30))
      gradient = b.sub(inputs[i], b.mul(gradient, 0.5));
  return results;
}

/// Names some results like a parameter of their type, so that they overwrite it.
static void replaceArguments(Pool &pool, func::FuncOp entry) {
  Builder builder(entry);
  for (auto [result, type] : llvm::enumerate(entry.getResultTypes()))
    for (auto [argument, attributes] : llvm::enumerate(pool.argumentAttributes)) {
      if (entry.getArgumentTypes()[argument] != type || attributes.get(attr::Name) ||
          attributes.get(attr::BatchAxis) || pool.chance(60))
        continue;
      StringAttr name = builder.getStringAttr("replaced" + Twine(argument));
      attributes.set(attr::Name, name);
      attributes.set(attr::Role, builder.getStringAttr(pool.chance(85) ? "parameter" : "state"));
      entry.setResultAttr(result, attr::Name, name);
      break;
    }
  for (auto [argument, attributes] : llvm::enumerate(pool.argumentAttributes))
    entry.setArgAttrs(argument, attributes.getDictionary(entry.getContext()));
}

void addRandomGraph(ModuleOp module, uint64_t seed, int64_t steps) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  Build b(builder, builder.getUnknownLoc());
  auto body = b.op<func::FuncOp>("body" + std::to_string(seed), builder.getFunctionType({}, {}));
  auto entry = b.op<func::FuncOp>("graph" + std::to_string(seed), builder.getFunctionType({}, {}));
  auto finish = [&](func::FuncOp function, ValueRange results) {
    b.op<func::ReturnOp>(results);
    function.setType(builder.getFunctionType(function.front().getArgumentTypes(), results));
  };

  body.setPrivate();
  builder.setInsertionPointToEnd(body.addEntryBlock());
  Pool pool(b, body.front(), seed);
  bool isDifferentiated = pool.chance(55);
  Grower grower(b, pool, isDifferentiated);
  // Code generation costs by the op, and most faults need only a few.
  int64_t wanted = pool.between(2, pool.chance(20) ? MaxGraphSteps : 9);
  for (int64_t count = std::min(steps, wanted); count > 0; --count)
    if (Value value = grower.step(); !llvm::is_contained(pool.values, value))
      pool.add(value);
  SmallVector<Value> results = chooseResults(pool);
  if (isDifferentiated) {
    Value loss = lossOf(b, pool, results);
    llvm::erase_if(results, [&](Value) { return pool.chance(70); });
    results.insert(results.begin(), loss);
  }
  finish(body, results);

  builder.setInsertionPointToEnd(entry.addEntryBlock());
  for (Type type : body.getArgumentTypes())
    entry.front().addArgument(type, b.loc);
  ValueRange inputs = entry.front().getArguments();
  finish(entry, isDifferentiated
                    ? differentiate(b, pool, body, inputs)
                    : SmallVector<Value>(b.op<func::CallOp>(body, inputs).getResults()));
  replaceArguments(pool, entry);
}

} // namespace nc
