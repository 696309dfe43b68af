// nc-live-tiles: finds, with ordinary ops, the tiles of scores in which every weight is 0.
//
// A tile's ceiling bounds its scores, from the least and the greatest of each capture in it. The
// tile is dead if that is minus infinity, or far below a score that each of its rows surely has.
// So a finite mask needs no special case: where it hides a whole row, the row's tiles stay alive.
#include "dialect/analysis/LogSumExp.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/Decompose.h"
#include "dialect/ir/KeyRange.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"
#include "passes/kernels/Intervals.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_LIVETILES
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "skip-tiles";
/// exp() of minus this is 0 in f32.
constexpr double Underflow = 110;
/// A finite constant of this size may be a mask.
constexpr double LeastMask = 1e3;
/// Up to here positions are exact in f32.
constexpr int64_t LongestRow = 1 << 23;

template <typename Op> class TileFinder {
public:
  explicit TileFinder(Op op)
      : op(op), builder(op, "live_tiles"), b(builder, op.getLoc()), function(op),
        score(function.yielded().front()), scores(scoreShape(op)), range(KeyRange::of(op)),
        tiles{1, 1, ceilDiv(scores[QueryAxis], LiveTile), ceilDiv(scores[KeyAxis], LiveTile)} {
    DenseSet<Value> sources = sourcesOf(score);
    for (Value source : sources) {
      if (!typeOf(source).getElementType().isF32())
        continue;
      double size = std::abs(splatValue(source).value_or(0));
      hasInfiniteMask |= std::isinf(size) || source.getDefiningOp<LogOp>();
      hasFiniteMask |= std::isfinite(size) && size >= LeastMask;
    }
    if (sources.contains(function.region.getArgument(HeadAxis)))
      tiles[HeadAxis] = scores[HeadAxis];
    for (auto [index, capture] : llvm::enumerate(function.captures)) {
      if (!sources.contains(function.argumentOf(static_cast<int64_t>(index))))
        continue;
      for (int64_t axis : {BatchAxis, HeadAxis})
        tiles[axis] = std::max(tiles[axis], shapeOf(capture)[axis]);
      hasFiniteMask |= rankOf(capture) == RowAxis && typeOf(capture).getElementType().isF32() &&
                       shapeOf(capture)[KeyAxis] > 1;
    }
  }

  bool isWorthwhile() {
    std::optional<FiniteMask> proved = FiniteMask::of(op);
    return (hasInfiniteMask || hasFiniteMask) && tiles[KeyAxis] > 2 &&
           std::max(scores[QueryAxis] + std::abs(range.offset), scores[KeyAxis]) <= LongestRow &&
           !(proved && proved->safeExponent != FiniteMask::Unproved) &&
           Bounds(function.region, std::nullopt).ofResult() >= LeastMask;
  }

  Value build() {
    boundDots();
    Interval tile =
        Intervals(b, tiles, [&](unsigned argument) { return inTiles(argument); }).of(score);
    Value dead = b.compare(Predicate::Eq, tile.high, b.like(tile.high, -INFINITY));
    if (hasFiniteMask) {
      Value floors = b.spread(floorOfRows(tile.low), tiles);
      dead = b.op<OrOp>(dead, b.compare(Predicate::Lt, b.add(tile.high, Underflow), floors));
    }
    return b.op<NotOp>(dead);
  }

private:
  Value greatest(Value x, ArrayRef<int64_t> axes) { return b.reduce(Reduction::Max, x, axes); }
  Value least(Value x, ArrayRef<int64_t> axes) {
    return b.op<NegOp>(greatest(b.op<NegOp>(x), axes));
  }
  Value iota(ArrayRef<int64_t> shape, int64_t axis) {
    return b.iota(shape, axis, builder.getF32Type());
  }
  Value number(double value) {
    return b.splat(RankedTensorType::get({}, builder.getF32Type()), value);
  }

  /// By Cauchy-Schwarz, and twice that, for any rounding. Only a finite mask needs it.
  void boundDots() {
    std::optional<APFloat> known = op.getDotBound();
    if (!hasFiniteMask || known) {
      largestDot = number(known ? 2 * known->convertToFloat() : INFINITY);
      return;
    }
    tiles[BatchAxis] = scores[BatchAxis];
    largestDot = number(2.0 * static_cast<double>(shapeOf(op.getQ()).back()));
    if (!op.getTables().empty()) {
      Value cos = op.getTables()[0], sin = op.getTables()[1];
      Value squares = b.mul(cos, cos);
      Value gain = greatest(b.add(squares, b.mul(sin, sin)), {0, 1});
      largestDot = b.mul(largestDot, b.op<MaxOp>(gain, number(1)));
    }
    largestDot = b.spread(largestDot, {scores[BatchAxis]});
    if (op.getNorm())
      return;
    for (Value x : {Value(op.getQ()), Value(op.getK())})
      largestDot = b.mul(largestDot, greatest(greatest(b.op<AbsOp>(x), {2, 3}), {1}));
  }

  /// For each score, the bounds of what it can read of a capture.
  Interval elementsOf(unsigned argument) {
    Value x = b.convert(function.captures[argument - FirstCapture], builder.getF32Type());
    return rankOf(x) == RowAxis ? Interval{x, x}
                                : Interval{least(x, {RowAxis}), greatest(x, {RowAxis})};
  }

  /// Gives an axis a second one that runs within a tile. The zeros that fill the last tile only
  /// widen its bounds.
  Value cutIntoTiles(Value x, ScoreAxis axis) {
    Shape shape(shapeOf(x));
    int64_t count = ceilDiv(shape[axis], LiveTile), within = std::min(shape[axis], LiveTile);
    shape[axis] = count;
    shape.insert(shape.begin() + axis + 1, within);
    return b.reshape(b.pad(x, axis, 0, count * within), shape);
  }

  Interval inTiles(unsigned argument) {
    if (argument == 0)
      return {b.op<NegOp>(largestDot), largestDot};
    if (argument == HeadAxis)
      return {iota(tiles, HeadAxis), iota(tiles, HeadAxis)};
    if (argument < FirstCapture) {
      Value first = b.add(b.mul(iota(tiles, argument), LiveTile),
                          argument == QueryAxis ? static_cast<double>(range.offset) : 0);
      return {first, b.add(first, LiveTile - 1)};
    }
    Interval x = elementsOf(argument);
    for (ScoreAxis axis : {KeyAxis, QueryAxis})
      x = {least(cutIntoTiles(x.low, axis), {axis + 1}),
           greatest(cutIntoTiles(x.high, axis), {axis + 1})};
    return x;
  }

  /// Where each query meets the key at its own position.
  Interval onDiagonal(unsigned argument, ArrayRef<int64_t> shape) {
    if (argument == 0)
      return inTiles(argument);
    if (argument < FirstCapture) {
      Value position = iota(shape, argument == HeadAxis ? HeadAxis : QueryAxis);
      return {position, position};
    }
    auto diagonal = [&](Value x) {
      ArrayRef<int64_t> own = shapeOf(x);
      if (own[QueryAxis] > 1 && own[KeyAxis] > 1) {
        Value queries = iota(own, QueryAxis);
        Value isOwn = b.compare(Predicate::Eq, queries, iota(own, KeyAxis));
        return greatest(b.select(isOwn, x, b.like(x, -INFINITY)), {KeyAxis});
      }
      return b.reshape(x, {own[BatchAxis], own[HeadAxis], own[QueryAxis] * own[KeyAxis]});
    };
    Interval x = elementsOf(argument);
    return {diagonal(x.low), diagonal(x.high)};
  }

  /// For each tile's queries, a number that the largest score of each of them reaches.
  Value floorOfRows(Value lows) {
    if (range.hidesKeys()) {
      Interval positions = inTiles(QueryAxis);
      Value key = inTiles(KeyAxis).low;
      for (Value position : {positions.low, positions.high}) {
        Value seesKey = buildMask(b, range, position, key);
        lows = b.select(seesKey, lows, b.like(lows, -INFINITY));
      }
    }
    Value floors = greatest(lows, {KeyAxis});
    if (scores[QueryAxis] != scores[KeyAxis] || range.offset != 0)
      return floors;
    Shape rows{tiles[BatchAxis], tiles[HeadAxis], scores[QueryAxis]};
    Interval own =
        Intervals(b, rows, [&](unsigned argument) { return onDiagonal(argument, rows); }).of(score);
    return b.op<MaxOp>(floors, least(cutIntoTiles(own.low, QueryAxis), {QueryAxis + 1}));
  }

  Op op;
  MarkingBuilder builder;
  Build b;
  ScoreFunction function;
  Value score;
  Shape scores;
  KeyRange range;
  Shape tiles;
  bool hasInfiniteMask = false, hasFiniteMask = false;
  Value largestDot;
};

/// Returns whether the op has changed.
template <typename Op> bool addLiveTiles(Op op, Value known, const Rules &rules) {
  TileFinder<Op> finder(op);
  if (op.getLive() || (!known && !finder.isWorthwhile()))
    return false;
  op.getExtrasMutable().append(known ? known : finder.build());
  op.setHasLive(true);
  if (!known)
    rules.fired(op, Rule, "tiles of scores that the mask hides are found at run time");
  return true;
}

struct LiveTiles : impl::LiveTilesBase<LiveTiles> {
  using Base::Base;

  void runOnOperation() override {
    Rules rules(disable, remarks);
    if (!rules.enabled(Rule))
      return;
    forEachBody(getOperation(), [&](Block &block) {
      bool changed = false;
      for (AttentionOp op : block.getOps<AttentionOp>())
        changed |= addLiveTiles(op, nullptr, rules);
      for (AttentionGradOp op : block.getOps<AttentionGradOp>()) {
        auto forward = op.getOut().getDefiningOp<AttentionOp>();
        changed |= addLiveTiles(op, forward ? forward.getLive() : nullptr, rules);
      }
      // Layers that share a mask then share its tiles.
      if (changed)
        simplify(block);
    });
  }
};

} // namespace
} // namespace nc
