#include "passes/graph/ScoreBuilder.h"

#include "dialect/ir/Decompose.h"
#include "passes/graph/Simplify.h"
#include "passes/graph/Thresholds.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace nc {

/// The longest list of numbers, one for each head, that a score function holds as constants.
static constexpr int64_t MaxListed = 64;
static constexpr int MaxPositionalOps = 200;
static constexpr std::array AllAxes{BatchAxis, HeadAxis, QueryAxis, KeyAxis};

std::optional<Layout> ScoreAxes::digitsOf(const Layout &layout, ScoreAxis axis) const {
  return compose(rowMajor(sizes)[axis], layout);
}

bool ScoreAxes::varies(const Layout &layout, ScoreAxis axis) const {
  std::optional<Layout> digits = digitsOf(layout, axis);
  return !digits || !isRepeated(*digits);
}

bool ScoreAxes::isPairwise(const Layout &layout) const {
  return llvm::all_of(std::array{QueryAxis, KeyAxis},
                      [&](ScoreAxis axis) { return sizes[axis] == 1 || varies(layout, axis); });
}

std::pair<Layout, Shape> ScoreAxes::narrowed(const Layout &layout) const {
  Layout kept;
  Shape shape;
  for (ScoreAxis axis : AllAxes) {
    std::optional<Layout> digits = digitsOf(layout, axis);
    if (!digits)
      return {layout, sizes};
    shape.push_back(isRepeated(*digits) ? 1 : sizes[axis]);
    if (!isRepeated(*digits))
      kept.append(*digits);
  }
  return {kept, shape};
}

Value ScoreAxes::buildRows(Build &build, const Term &term) const {
  auto [layout, shape] = narrowed(term.layout());
  Value rows = Term(term.value(), layout).build(build, shape);
  if (shape[KeyAxis] > 1)
    rows = build.slice(rows, KeyAxis, 0, 1);
  return build.spread(build.reshape(rows, ArrayRef(shape).drop_back()),
                      ArrayRef(sizes).drop_back());
}

/// A value of a table's body is computed again outside it.
static Value outsideTables(Build &build, Value value) {
  Block *body = value.getParentBlock();
  if (!isa_and_nonnull<TableOp>(body->getParentOp()))
    return value;
  IRMapping mapping;
  for (Operation &op : body->without_terminator())
    build.builder.clone(op, mapping);
  return mapping.lookup(value);
}

ScoreBuilder::ScoreBuilder(Location loc, const ScoreAxes &axes)
    : axes(axes), function(loc, FirstCapture - 1, [this](const Term &term) { return leaf(term); }) {
  function.shortcut = [this](const Term &term) { return shortcut(term); };
}

Value ScoreBuilder::capture(Type element, ArrayRef<int64_t> shape, Maker make) {
  captures.push_back(std::move(make));
  pairwiseInputs += shape[QueryAxis] > 1 && shape[KeyAxis] > 1;
  return function.region().addArgument(RankedTensorType::get(shape.drop_front(RowAxis), element),
                                       function.build().loc);
}

SmallVector<Value> ScoreBuilder::buildCaptures(Build &build) const {
  return llvm::map_to_vector(captures, [&](const Maker &make) { return make(build); });
}

Value ScoreBuilder::captureElements(const Term &term) {
  std::pair<Layout, Shape> own = axes.narrowed(term.layout());
  return capture(typeOf(term.value()).getElementType(), own.second, [=](Build &b) {
    return Term(outsideTables(b, term.value()), own.first).build(b, own.second);
  });
}

bool ScoreBuilder::isDot(const Term &term) const {
  return term.as<MatmulOp>() && term.inOrder() && !isa<TableOp>(term.op()->getParentOp()) &&
         shapeOf(term.value()).back() == axes.sizes[KeyAxis];
}

Value ScoreBuilder::shortcut(const Term &term) {
  for (const auto &[known, scalar] : substitutes)
    if (known == term)
      return scalar;
  // Heads in two parts, as in latent attention.
  if (dots.empty() && term.as<AddOp>() && isDot(term.operand(0)) && isDot(term.operand(1))) {
    auto first = term.operand(0).as<MatmulOp>(), second = term.operand(1).as<MatmulOp>();
    if (first.getType() == second.getType() && first.getReads() == second.getReads() &&
        rankOf(first.getRhs()) == rankOf(second.getRhs())) {
      dots = {first, second};
      return function.region().getArgument(0);
    }
  }
  if (term.as<MatmulOp>())
    return leaf(term);
  int steps = MaxPositionalOps;
  if (axes.isPairwise(term.layout()) || isPositional(term, steps))
    return nullptr;
  tellsRowsApart |= term.as<ConstantOp>() && axes.varies(term.layout(), BatchAxis);
  return captureElements(term);
}

/// Whether the region can compute `term` from the positions alone.
bool ScoreBuilder::isPositional(const Term &term, int &steps) const {
  if (--steps < 0)
    return false;
  if (term.splat() || layoutOfIota(term) || isListed(term))
    return true;
  if (std::optional<Term> inside = term.tableBody())
    return isPositional(*inside, steps);
  return isPointwise(term.op()) &&
         llvm::all_of(llvm::seq(term.op()->getNumOperands()),
                      [&](unsigned index) { return isPositional(term.operand(index), steps); });
}

Value ScoreBuilder::leaf(const Term &term) {
  if (std::optional<Layout> layout = layoutOfIota(term)) {
    tellsRowsApart |= axes.varies(*layout, BatchAxis);
    return function.build().convert(indexOf(*layout), typeOf(term.value()).getElementType());
  }
  if (isListed(term))
    return pickFromList(term.as<ConstantOp>(), term.layout());
  if (isDot(term) && (dots.empty() || (dots.size() == 1 && dots[0] == term.as<MatmulOp>()))) {
    dots = {term.as<MatmulOp>()};
    return function.region().getArgument(0);
  }
  if (auto op = term.as<RandomOp>(); op && isIndexable(term.layout()))
    return random(op, term.layout());
  Value found;
  if (auto gather = term.as<GatherOp>()) {
    int64_t count = sizeOf(gather.getIds());
    if (auto ids = compose(term.layout(), normalized({{count, 1}, {sizeOf(gather) / count, 0}})))
      found = lookUp(term, gather.getTable(), 0, Term(gather.getIds(), *ids));
  } else if (auto take = term.as<TakeOp>()) {
    found = lookUp(term, take.getInput(), take.getAxis(), term.operand(1));
  }
  return found ? found : captureElements(term);
}

/// `term` holds the elements of `table` that `ids` pick along `axis`. Null if no view gives its
/// rows.
Value ScoreBuilder::lookUp(const Term &term, Value table, int64_t axis, const Term &ids) {
  ArrayRef<int64_t> shape = shapeOf(table);
  int64_t outer = product(shape.take_front(axis)), inner = product(shape.drop_front(axis + 1));
  int64_t picks = sizeOf(term.value()) / (outer * inner);
  std::optional<Layout> starts =
      compose(term.layout(), normalized({{outer, shape[axis] * inner}, {picks, 0}, {inner, 1}}));
  Type element = typeOf(table).getElementType();
  if (!starts || !isIndexable(*starts) || element.isInteger(1))
    return nullptr;
  std::pair<Layout, Shape> rows = axes.narrowed(*starts);
  rows.first.push_back({shape[axis], inner});
  rows.second.push_back(shape[axis]);
  Value index = copy(ids);
  Value row = capture(element, rows.second, [=](Build &b) {
    return Term(outsideTables(b, table), rows.first).build(b, rows.second);
  });
  return function.build().op<GatherOp>(RankedTensorType::get({}, element), row, index);
}

/// The stream is captured even where it is a constant, so that layers can share a kernel.
Value ScoreBuilder::random(RandomOp op, const Layout &layout) {
  auto captureScalar = [&](Value scalar) {
    const Shape one(RowAxis, 1);
    return capture(typeOf(scalar).getElementType(), one,
                   [=](Build &b) { return b.reshape(scalar, one); });
  };
  ++pairwiseInputs;
  Value seed = captureScalar(op.getSeed()), stream = captureScalar(op.getStream());
  return function.build().op<RandomAtOp>(function.region().getArgument(0).getType(), seed, stream,
                                         indexOf(layout));
}

std::optional<Layout> ScoreBuilder::layoutOfIota(const Term &term) const {
  auto iota = term.as<IotaOp>();
  if (!iota)
    return std::nullopt;
  Layout own;
  for (auto [axis, size] : llvm::enumerate(shapeOf(iota)))
    own.push_back({size, static_cast<int64_t>(axis) == iota.getAxis() ? 1 : 0});
  std::optional<Layout> layout = compose(term.layout(), normalized(own));
  return layout && isIndexable(*layout) ? layout : std::nullopt;
}

bool ScoreBuilder::isListed(const Term &term) const {
  return term.as<ConstantOp>() && sizeOf(term.value()) <= MaxListed &&
         typeOf(term.value()).getElementType().isF32() && isIndexable(term.layout()) &&
         llvm::none_of(std::array{BatchAxis, QueryAxis, KeyAxis},
                       [&](ScoreAxis axis) { return axes.varies(term.layout(), axis); });
}

/// A list of numbers, such as ALiBi's slopes, becomes a chain of selects.
Value ScoreBuilder::pickFromList(ConstantOp constant, const Layout &layout) {
  Value index = indexOf(layout);
  Build &b = function.build();
  Value result;
  for (auto [place, number] : llvm::enumerate(constant.getValue().getValues<float>())) {
    Value entry = b.like(function.region().getArgument(0), number);
    Value here = b.compare(Predicate::Eq, index, b.like(index, static_cast<double>(place)));
    result = result ? b.select(here, entry, result) : entry;
  }
  return result;
}

bool ScoreBuilder::isIndexable(const Layout &layout) const {
  return llvm::all_of(AllAxes,
                      [&](ScoreAxis axis) { return axes.digitsOf(layout, axis).has_value(); });
}

/// The row's number is a capture, so that a slice of the batch still knows it.
Value ScoreBuilder::positionAlong(ScoreAxis axis) {
  if (axis != BatchAxis)
    return function.region().getArgument(axis);
  Type i32 = function.build().builder.getI32Type();
  Shape shape{axes.sizes[BatchAxis], 1, 1, 1};
  if (!batchPosition)
    batchPosition = capture(i32, shape, [=](Build &b) { return b.iota(shape, BatchAxis, i32); });
  return batchPosition;
}

/// Which element a score reads under `layout`, in 32 bits: a sum of digits of its positions.
Value ScoreBuilder::indexOf(const Layout &layout) {
  Build &b = function.build();
  auto over = [&](Value x, int64_t n) {
    return n == 1 ? x : b.div(x, b.like(x, static_cast<double>(n)));
  };
  Value sum = b.like(function.region().getArgument(HeadAxis), 0);
  for (ScoreAxis axis : AllAxes) {
    int64_t place = axes.sizes[axis];
    Layout digits = *axes.digitsOf(layout, axis);
    for (Digit digit : digits) {
      place /= digit.size;
      if (digit.stride == 0)
        continue;
      Value x = over(positionAlong(axis), place);
      if (place * digit.size != axes.sizes[axis])
        x = b.sub(x, b.mul(over(x, digit.size), static_cast<double>(digit.size)));
      sum = b.add(sum, b.mul(x, static_cast<int32_t>(digit.stride)));
    }
  }
  return sum;
}

//===--- Lookups by distance ---===//

/// The values of a score region that depend on `p - j` alone.
static DenseSet<Value> functionsOfDistance(Block &score, int64_t queries, int64_t keys) {
  Thresholds thresholds(score, queries + keys, keys);
  DenseSet<Value> found;
  for (Operation &op : score.without_terminator()) {
    std::optional<Linear> form = thresholds.formOf(op.getResult(0));
    auto compare = dyn_cast<CompareOp>(op);
    if (compare)
      form = thresholds.difference(compare);
    if ((form && form->query == -form->key) ||
        llvm::all_of(op.getOperands(), [&](Value x) { return found.contains(x); }))
      found.insert(op.getResult(0));
  }
  return found;
}

/// A value of the region for the last key and each position that gives a distance of its own.
static Value buildForDistances(Build &b, Region &score, Value scalar, int64_t queries,
                               int64_t keys) {
  Region part;
  IRMapping mapping;
  score.cloneInto(&part, mapping);
  part.front().back().setOperands(mapping.lookup(scalar));
  eraseUnused(part.front());
  Value p = b.iota({queries + keys - 1}, 0, b.builder.getI32Type());
  return applyRegion(b, part, {p, p, p, b.like(p, static_cast<double>(keys - 1))}).front();
}

void lookUpByDistance(AttentionOp op) {
  Block &score = op.getScore().front();
  if (score.getOps<GatherOp>().empty())
    return;
  int64_t queries = shapeOf(op.getQ())[1], keys = shapeOf(op.getK())[1];
  int64_t distances = queries + keys - 1;
  simplify(score);
  DenseSet<Value> byDistance = functionsOfDistance(score, queries, keys);
  ScoreFunction function(op);
  OpBuilder outside(op);
  Build b(outside, op.getLoc());
  for (auto [index, capture] : llvm::enumerate(llvm::to_vector(op.getCaptures()))) {
    GatherOp lookup = function.lookupOf(static_cast<int64_t>(index));
    ArrayRef<int64_t> shape = shapeOf(capture);
    int64_t heads = shape[HeadAxis];
    if (!lookup || !byDistance.contains(lookup.getIds()) || sizeOf(capture) != heads * shape.back())
      continue;
    Value ids = buildForDistances(b, op.getScore(), lookup.getIds(), queries, keys);
    Value table = b.flip(b.reshape(capture, {heads, shape.back()}));
    table = b.op<GatherOp>(typeOf(table).clone({distances, heads}), table, ids);
    op->setOperand(op.getCaptures().getBeginOperandIndex() + index,
                   b.reshape(b.flip(table), {1, heads, 1, 1, distances}));
    lookup.getTable().setType(typeOf(table).clone({distances}));

    OpBuilder inside(lookup);
    Build scalars(inside, lookup.getLoc());
    Value distance = scalars.sub(score.getArgument(QueryAxis), score.getArgument(KeyAxis));
    lookup.getIdsMutable().assign(scalars.add(distance, static_cast<double>(keys - 1)));
  }
  eraseUnused(score);
}

} // namespace nc
