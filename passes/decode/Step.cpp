// Builds `forward` again with other tokens along its time axis: any tokens, of any sequences. Each
// writes to the caches before any reads them, so a step may hold neighbours of one sequence.
#include "dialect/Attributes.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Verify.h"
#include "passes/decode/Entries.h"
#include "passes/decode/Options.h"

using namespace mlir;

namespace nc {
namespace {

static_assert(CachePageTokens % PageMultiple == 0);

/// What depends on the position alone is computed for each token from this many ops back.
constexpr unsigned DeepestRebuild = 64;

class StepBuilder {
public:
  StepBuilder(func::FuncOp entry, const Timeline &timeline, const StepSizes &sizes,
              CacheFormat format)
      : entry(entry), timeline(timeline), sizes(sizes), format(format), rows(sizes.rows),
        builder(entry.front().getTerminator()), b(builder, entry.getLoc()),
        resizer(builder, timeline.length, rows) {}

  void build() {
    unsigned inputs = addInputs();
    for (const auto &[op, cut] : timeline.ops) {
      b.loc = op->getLoc();
      for (auto [operand, axis] : llvm::zip(op->getOperands(), cut.operands))
        provide(operand, axis, 0);
      if (auto attention = dyn_cast<AttentionOp>(op))
        attend(attention);
      else if (auto found = timeline.delays.find(op); found != timeline.delays.end())
        delay(op->getResult(0), found->second);
      else if (auto sum = dyn_cast<CumsumOp>(op); sum && sum.getAxis() == cut.results[0])
        sumEarlier(sum);
      else
        resizer.clone(op, cut);
    }
    NamedValues results;
    for (auto [index, result] : llvm::enumerate(entry.front().getTerminator()->getOperands()))
      if (sizes.results)
        results.emplace_back(resultName(entry, index),
                             resizer.operand(result, timeline.axes.lookup(result)));
    results.append(caches);
    setResults(entry, results, inputs + caches.size());
  }

private:
  /// The old inputs go once nothing uses them. Returns the number of new ones.
  unsigned addInputs() {
    unsigned before = entry.getNumArguments();
    for (unsigned index = 0; index < before; ++index) {
      Value old = entry.getArgument(index);
      int64_t axis = timeline.axes.lookup_or(old, NoAxis);
      if (axis == NoAxis)
        continue;
      resizer.map(old, axis,
                  addArgument(entry, resizer.resized(old, axis), argumentName(entry, index), ""));
      if (Attribute range = entry.getArgAttr(index, attr::Range))
        entry.setArgAttr(entry.getNumArguments() - 1, attr::Range, range);
    }
    auto addIntegers = [&](StringRef name, ArrayRef<int64_t> shape, int64_t low, int64_t high) {
      Value value =
          addArgument(entry, RankedTensorType::get(shape, builder.getI32Type()), name, "");
      entry.setArgAttr(entry.getNumArguments() - 1, attr::Range,
                       builder.getDenseI64ArrayAttr({low, high}));
      return value;
    };
    positions = addIntegers("positions", {rows}, -1, sizes.context);
    pages = addIntegers("pages", {rows, ceilDiv(sizes.context, CachePageTokens)}, 0, sizes.pages);
    return entry.getNumArguments() - before;
  }

  Value gather(Value table, Value ids) {
    Shape shape(shapeOf(ids));
    llvm::append_range(shape, shapeOf(table).drop_front());
    return b.op<GatherOp>(typeOf(table).clone(shape), table, ids);
  }

  Value isNotNegative(Value x) { return b.compare(Predicate::Ge, x, b.like(x, 0)); }

  /// Where the cache holds these positions of each token's sequence; -1 for a negative one.
  Value slotsOf(Value at) {
    Value page = b.div(at, b.like(at, CachePageTokens));
    Value first =
        b.mul(b.iota(shapeOf(at), 0, builder.getI32Type()), static_cast<double>(shapeOf(pages)[1]));
    Value stored = gather(b.reshape(pages, {sizeOf(pages)}), b.add(first, page));
    Value slots = b.add(at, b.mul(b.sub(stored, page), CachePageTokens));
    Value exists = isNotNegative(at);
    return b.select(exists, slots, b.like(slots, -1));
  }

  /// `x` as `[count, rest]`, where `axis` has a run of elements for each of `count` tokens.
  Value toRows(Value x, int64_t axis, int64_t count) {
    int64_t outer = product(shapeOf(x).take_front(axis)), rest = sizeOf(x) / count;
    x = b.reshape(x, {outer, count, rest / outer});
    return b.reshape(outer == 1 ? x : b.transpose(x, {1, 0, 2}), {count, rest});
  }

  /// Makes `x`, which is `[rows, rest]`, the counterpart of `old`.
  void mapFromRows(Value old, int64_t axis, Value x) {
    int64_t outer = product(shapeOf(old).take_front(axis));
    if (outer > 1)
      x = b.transpose(b.reshape(x, {rows, outer, sizeOf(x) / rows / outer}), {1, 0, 2});
    resizer.map(old, axis, b.reshape(x, resizer.resized(old, axis).getShape()));
  }

  /// Lets the resizer build a value that does not come from the inputs, at the tokens' positions.
  void provide(Value value, int64_t axis, unsigned depth) {
    if (axis == NoAxis || timeline.axes.contains(value) || !provided.insert({value, axis}).second)
      return;
    std::optional<AxisMap> cut = cutByResult(value, axis, timeline.length);
    if (cut && depth < DeepestRebuild) {
      for (auto [operand, source] : llvm::zip(value.getDefiningOp()->getOperands(), cut->operands))
        provide(operand, source, depth + 1);
      return;
    }
    Type element = typeOf(value).getElementType();
    Value table = toRows(value, axis, timeline.length);
    if (!element.isInteger(1))
      return mapFromRows(value, axis, gather(table, positions));
    Value numbers = gather(b.convert(table, builder.getI32Type()), positions);
    mapFromRows(value, axis, b.convert(numbers, element));
  }

  /// Adds a cache, and returns it with the tokens' rows written.
  Value remember(StringRef kind, Value tokenRows, int64_t heads, bool bf16 = false) {
    int64_t width = sizeOf(tokenRows) / rows / heads;
    tokenRows = b.reshape(tokenRows, {rows, heads, width});
    if (bf16)
      tokenRows = b.convert(tokenRows, builder.getBF16Type());
    std::string name = llvm::formatv("cache.{0}.{1}", caches.size(), kind);
    Value cache =
        addArgument(entry, typeOf(tokenRows).clone({sizes.pages, heads, CachePageTokens, width}),
                    name, "state");
    Value slots = slotsOf(positions);
    cache = b.op<CacheWriteOp>(cache, slots, tokenRows);
    caches.emplace_back(name, cache);
    return b.convert(cache, builder.getF32Type());
  }

  Value rememberKeys(Value tokenRows, int64_t heads) {
    if (!format.transposesKeys)
      return remember("keys", tokenRows, heads, format.bf16);
    int64_t channels = shapeOf(tokenRows)[1];
    Value cache = remember("keys", tokenRows, channels, format.bf16);
    return b.flip(b.reshape(cache, {sizes.pages, heads, channels / heads, CachePageTokens}));
  }

  /// Where the op has several rows, their heads are laid side by side.
  void attend(AttentionOp op) {
    auto rowsOf = [&](Value x) { return toRows(resizer.operand(x, 1), 1, rows); };
    auto headsOf = [](Value x) { return shapeOf(x)[0] * shapeOf(x)[2]; };
    int64_t heads = headsOf(op.getQ());
    Value keys = rememberKeys(rowsOf(op.getK()), headsOf(op.getK()));
    Value values = remember("values", rowsOf(op.getV()), headsOf(op.getV()), format.bf16);
    Value q = b.reshape(rowsOf(op.getQ()), {rows, heads, shapeOf(op.getQ())[3]});
    auto captures =
        llvm::map_to_vector(op.getCaptures(), [&](Value x) { return captureOf(op, x); });
    Type lse = op.getLse().use_empty() ? Type() : typeOf(q).clone({rows, heads});
    auto cached = b.op<CachedAttentionOp>(typeOf(q).clone({rows, heads, shapeOf(values)[3]}), lse,
                                          q, keys, values, pages, positions, captures,
                                          op.getWindowAttr(), op.getLeading(), op.getUnguarded());
    IRMapping mapping;
    op.getScore().cloneInto(&cached.getScore(), mapping);
    mapFromRows(op.getOut(), 1, cached.getOut());
    if (lse)
      mapFromRows(op.getLse(), 2, cached.getLse());
  }

  /// As `[1, heads, tokens, keys]`. What the inputs give for each key comes from a cache.
  Value captureOf(AttentionOp op, Value capture) {
    int64_t keys = shapeOf(pages)[1] * CachePageTokens;
    Shape shape(shapeOf(capture));
    Value x = capture;
    if (shape[QueryAxis] > 1) {
      x = resizer.operand(capture, QueryAxis);
    } else if (timeline.axes.contains(capture)) {
      int64_t outer = shape[BatchAxis] * shape[HeadAxis];
      x = recall(capture, b.iota({rows, keys}, 1, builder.getI32Type()));
      x = b.reshape(x, {rows * keys, outer, shapeOf(x).back() / outer});
      shape[QueryAxis] = rows;
      shape[KeyAxis] = keys;
      x = b.reshape(b.transpose(x, {1, 0, 2}), shape);
    }
    if (int64_t own = shapeOf(x)[KeyAxis]; own > 1)
      x = own > keys ? b.slice(x, KeyAxis, 0, keys) : b.pad(x, KeyAxis, 0, keys);
    shape = Shape(shapeOf(x));
    if (shape[BatchAxis] * shape[HeadAxis] == 1)
      return x;
    shape[BatchAxis] = shapeOf(op.getQ())[0];
    shape[HeadAxis] = shapeOf(op.getQ())[2];
    x = b.spread(x, shape);
    shape[HeadAxis] *= std::exchange(shape[BatchAxis], 1);
    return b.reshape(x, shape);
  }

  /// The rows of `source` at the positions `at`, whose first axis runs over the tokens; zeros for a
  /// negative one. A cache is of f32, so it holds an integer as two halves.
  Value recall(Value source, Value at) {
    constexpr double Half = 1 << 16;
    Type element = typeOf(source).getElementType(), i32 = builder.getI32Type();
    Value &cache = histories[source];
    if (!cache) {
      int64_t axis = timeline.axes.lookup(source);
      Value x = toRows(resizer.operand(source, axis), axis, rows);
      if (!element.isF32()) {
        x = b.convert(x, i32);
        Value high = b.div(x, b.like(x, Half));
        x = b.convert(b.concat({high, b.sub(x, b.mul(high, Half))}, 1), builder.getF32Type());
      }
      cache = remember("rows", x, 1);
    }
    int64_t width = shapeOf(cache)[3], last = rankOf(at);
    Value slots = slotsOf(at);
    Value earlier = gather(b.reshape(cache, {sizes.pages * CachePageTokens, width}), slots);
    Value exists = b.spread(isNotNegative(slots), shapeOf(earlier));
    earlier = b.select(exists, earlier, b.like(earlier, 0));
    if (element.isF32())
      return earlier;
    earlier = b.convert(earlier, i32);
    Value high = b.mul(b.slice(earlier, last, 0, width / 2), Half);
    return b.convert(b.add(high, b.slice(earlier, last, width / 2, width / 2)), element);
  }

  void delay(Value result, Timeline::Delay by) {
    mapFromRows(result, timeline.axes.lookup(result),
                recall(by.source, b.add(positions, static_cast<double>(-by.steps))));
  }

  /// Adds all the rows again, so that the sum is the same however the sequence was cut into steps.
  void sumEarlier(CumsumOp op) {
    Value at = b.iota({rows, sizes.context}, 1, builder.getI32Type());
    Value counts = b.compare(Predicate::Le, at, b.spread(positions, shapeOf(at)));
    Value terms = recall(op.getInput(), b.select(counts, at, b.like(at, -1)));
    mapFromRows(op, op.getAxis(), b.reduce(Reduction::Sum, terms, {1}));
  }

  func::FuncOp entry;
  const Timeline &timeline;
  const StepSizes &sizes;
  CacheFormat format;
  int64_t rows;
  OpBuilder builder;
  Build b;
  AxisResizer resizer;
  Value positions, pages;
  NamedValues caches;
  /// The cache of each value whose earlier rows are read.
  llvm::DenseMap<Value, Value> histories;
  llvm::DenseSet<std::pair<Value, int64_t>> provided;
};

} // namespace

void rewriteAsStep(func::FuncOp forward, const StepSizes &sizes, CacheFormat format) {
  Timeline timeline;
  if (succeeded(timeline.follow(forward)))
    StepBuilder(forward, timeline, sizes, format).build();
}

} // namespace nc
