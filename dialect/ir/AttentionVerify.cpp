// The verifiers of attention and of its cache.
#include "dialect/ir/Attention.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Expect.h"

using namespace mlir;

namespace nc {

/// `value` has the axes of `whole`, any of which may have size 1, and perhaps more.
static bool expectAxes(Expect &expect, StringRef what, Value value, Sizes whole, int64_t mostRank) {
  if (!expect.within("the rank of " + what, rankOf(value), std::ssize(whole), mostRank))
    return false;
  bool fits = llvm::all_of(llvm::zip(shapeOf(value), whole), [](auto sizes) {
    return std::get<0>(sizes) == 1 || std::get<0>(sizes) == std::get<1>(sizes);
  });
  return expect.that(fits, what + " that broadcasts to " + show(whole), show(shapeOf(value)));
}

static bool expectScoreFunction(Expect &expect, const ScoreFunction &function, Sizes scores) {
  Builder builder(function.region.getContext());
  Type number = RankedTensorType::get({}, builder.getF32Type());
  SmallVector<Type> arguments{number};
  arguments.append(FirstCapture - 1, RankedTensorType::get({}, builder.getI32Type()));
  for (Value capture : function.captures) {
    if (!expectAxes(expect, "a capture", capture, scores, RowAxis + 1))
      return false;
    arguments.push_back(typeOf(capture).clone(shapeOf(capture).drop_front(RowAxis)));
  }
  Block &block = function.region.front();
  bool isGated = !block.empty() && block.back().getNumOperands() == 2 * function.gateAt;
  auto isScalar = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.getRank() == 0;
  };
  auto isAllowed = [&](Operation &op) {
    bool looksUp = isa<GatherOp>(op) && op.getNumOperands() == 2 &&
                   isa<BlockArgument>(op.getOperand(0)) && op.getOperand(0).hasOneUse();
    return (looksUp || op.hasTrait<Pointwise>() || isa<ConstantOp, SoftcapOp>(op)) &&
           llvm::all_of(op.getResultTypes(), isScalar);
  };
  return expect.region(function.region, arguments,
                       SmallVector<Type>(function.gateAt * (isGated ? 2 : 1), number)) &&
         expect.contents(function.region,
                         function.captures.empty()
                             ? "pointwise ops and constants of rank 0"
                             : "pointwise ops and constants of rank 0, and one gather of each row,",
                         isAllowed);
}

static bool expectElements(Expect &expect, StringRef what, Value value, bool holds) {
  return expect.that(holds, what, value.getType());
}

static bool expectFloats(Expect &expect, StringRef what, ValueRange values) {
  return llvm::all_of(values, [&](Value value) {
    return expectElements(expect, what, value, typeOf(value).getElementType().isF32());
  });
}

template <typename Op> static bool expectExtras(Expect &expect, Op op) {
  int64_t room = std::ssize(op.getExtras()) - op.getHasDlse() - op.getHasLive();
  if (!expect.within("a number of captures", op.getCaptured().value_or(0), 0, room) ||
      !expectFloats(expect, "RoPE tables of f32", op.getTables()))
    return false;
  if (Value dlse = op.getDlse(); dlse && !(expectFloats(expect, "a dlse of f32", dlse) &&
                                           expect.shape("dlse", dlse, shapeOf(op.getLse()))))
    return false;
  Shape tiles = scoreShape(op);
  for (int64_t axis : {QueryAxis, KeyAxis})
    tiles[axis] = ceilDiv(tiles[axis], LiveTile);
  Value live = op.getLive();
  return !live || (expectElements(expect, "live tiles of i1", live,
                                  typeOf(live).getElementType().isInteger(1)) &&
                   expectAxes(expect, "a mask of live tiles", live, tiles, RowAxis));
}

template <typename Op> static bool expectAttentionSettings(Expect &expect, Op op) {
  int64_t queries = shapeOf(op.getQ())[1], keys = shapeOf(op.getK())[1];
  ValueRange tables = op.getTables();
  if (!tables.empty() &&
      !(expect.that(tables.size() == 2, "two RoPE tables, cos and sin", tables.size()) &&
        expect.that(keys == queries, "as many keys as the " + Twine(queries) + " queries for RoPE",
                    keys) &&
        expectRopeTable(expect, op.getQ(), tables[0]) &&
        expectRopeTable(expect, op.getQ(), tables[1])))
    return false;
  std::optional<APFloat> eps = op.getEps(), bound = op.getDotBound();
  return expect.within("a length", std::max(queries, keys), 1, MaxPosition) &&
         expect.within("an offset", op.getOffset(), -MaxPosition, MaxPosition) &&
         expect.within("a window", op.getWindow().value_or(1), 1, INT32_MAX) &&
         expect.within("a number of leading keys", op.getLeading(), 0, INT32_MAX) &&
         expect.that(op.getNorm().has_value() == eps.has_value(), "norm and eps together",
                     eps ? "only eps" : "only norm") &&
         (!eps || expect.notNegative("eps", *eps)) &&
         (!bound || expect.notNegative("dot_bound", *bound));
}

template <typename Op> static bool expectAttention(Expect &expect, Op op) {
  if (!expect.rank("q", op.getQ(), 4) || !expect.rank("k", op.getK(), 4) ||
      !expect.rank("v", op.getV(), 4))
    return false;
  Sizes q = shapeOf(op.getQ()), k = shapeOf(op.getK()), v = shapeOf(op.getV());
  if (q[2] % k[2] != 0) {
    op.emitOpError() << q[2] << " query heads cannot be grouped over " << k[2] << " key heads";
    return false;
  }
  return expect.shape("k", op.getK(), {q[0], k[1], k[2], q[3]}) &&
         expect.shape("v", op.getV(), {q[0], k[1], k[2], v[3]}) &&
         expect.shape("out", op.getOut(), {q[0], q[1], q[2], v[3]}) &&
         expect.shape("lse", op.getLse(), {q[0], q[2], q[1]}) &&
         expect.room("scores", {q[0], q[2], q[1], k[1]}) && expectExtras(expect, op) &&
         expectAttentionSettings(expect, op) &&
         expectScoreFunction(expect, ScoreFunction(op), scoreShape(op));
}

static bool expectLearned(Expect &expect, AttentionGradOp op) {
  ScoreFunction function(op);
  if (!expect.that(function.learned.size() == op.getDcaptures().size(),
                   "a result for each learned capture", op.getDcaptures().size()))
    return false;
  for (auto [capture, gradient] : llvm::zip(function.learned, op.getDcaptures())) {
    if (!expect.within("a learned capture", capture, 0, std::ssize(function.captures) - 1))
      return false;
    Value row = function.argumentOf(capture);
    bool isRead = rankOf(row) == 0 || (row.hasOneUse() && isa<GatherOp>(*row.user_begin()));
    if (!expect.that(isRead, "a gather of each learned row", "none") ||
        !expect.shape("a capture's gradient", gradient,
                      function.gradientShape(capture, scoreShape(op))))
      return false;
  }
  return true;
}

LogicalResult AttentionOp::verify() {
  Expect expect(*this);
  return success(expectAttention(expect, *this));
}

LogicalResult AttentionGradOp::verify() {
  Expect expect(*this);
  return success(expectAttention(expect, *this) && expectLearned(expect, *this) &&
                 expect.shape("dout", getDout(), shapeOf(getOut())) &&
                 expect.shape("dq", getDq(), shapeOf(getQ())) &&
                 expect.shape("dk", getDk(), shapeOf(getK())) &&
                 expect.shape("dv", getDv(), shapeOf(getV())));
}

LogicalResult CacheWriteOp::verify() {
  Expect expect(*this);
  Sizes cache = shapeOf(getCache());
  return success(expect.rank("a cache", getCache(), 4) && expect.rank("slots", getSlots(), 1) &&
                 expect.shape("rows", getRows(), {sizeOf(getSlots()), cache[1], cache[3]}));
}

LogicalResult CachedAttentionOp::verify() {
  Expect expect(*this);
  if (!expect.rank("q", getQ(), 3) || !expect.rank("keys", getKeys(), 4) ||
      !expect.rank("values", getValues(), 4) || !expect.rank("pages", getPages(), 2))
    return failure();
  Sizes q = shapeOf(getQ()), k = shapeOf(getKeys()), v = shapeOf(getValues());
  int64_t listed = shapeOf(getPages())[1];
  return success(
      expect.that(q[1] % k[1] == 0, "query heads in " + Twine(k[1]) + " equal groups", q[1]) &&
      expect.that(k[2] % PageMultiple == 0, "pages of a multiple of " + Twine(PageMultiple),
                  k[2]) &&
      expect.shape("keys", getKeys(), {k[0], k[1], k[2], q[2]}) &&
      expect.shape("values", getValues(), {k[0], k[1], k[2], v[3]}) &&
      expect.shape("pages", getPages(), {q[0], listed}) &&
      expect.shape("positions", getPositions(), {q[0]}) &&
      expect.shape("out", getOut(), {q[0], q[1], v[3]}) &&
      expect.within("a number of listed pages", listed, 1, MaxPosition / k[2]) &&
      expect.room("elements of keys or values", {q[0], q[1], listed, k[2], std::max(q[2], v[3])}) &&
      expect.within("a window", getWindow().value_or(1), 1, INT32_MAX) &&
      expect.within("a number of leading keys", getLeading(), 0, INT32_MAX) &&
      (!getLse() || expect.shape("lse", getLse(), {q[0], q[1]})) &&
      expectScoreFunction(expect, ScoreFunction(*this), {1, q[1], q[0], listed * k[2]}));
}

} // namespace nc
