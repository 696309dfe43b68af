// The verifiers of attention and of its cache.
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Expect.h"

using namespace mlir;

namespace nc {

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

template <typename Op> static bool expectAttention(Expect &expect, Op op, int yields) {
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
         expect.room("scores", {q[0], q[2], q[1], k[1]}) && expectAttentionSettings(expect, op) &&
         expect.scalarRegion(op.getScore(), 3, yields);
}

LogicalResult AttentionOp::verify() {
  Expect expect(*this);
  return success(expectAttention(expect, *this, 1));
}

LogicalResult AttentionGradOp::verify() {
  Expect expect(*this);
  return success(
      expectAttention(expect, *this, 2) && expect.shape("dout", getDout(), shapeOf(getOut())) &&
      expect.shape("dq", getDq(), shapeOf(getQ())) &&
      expect.shape("dk", getDk(), shapeOf(getK())) && expect.shape("dv", getDv(), shapeOf(getV())));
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
      expect.scalarRegion(getScore(), 3, 1));
}

} // namespace nc
