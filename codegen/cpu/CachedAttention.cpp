// The schedule of attention over a paged cache.
//
// A task takes some tokens and a band of key heads, and walks blocks of 16 keys twice: for the
// scores, and for the weighted values. Neighbouring tokens that read the same block, as those of a
// prompt or its samples do, are the rows of one register tile. Each sum has the same order in any
// tile, so a token's bits do not depend on its neighbours.
//
// The blocks are dealt out to parts, so that a single token keeps all threads busy. A second phase
// merges the parts.
#include "codegen/cpu/Packing.h"
#include "codegen/emit/CodeMask.h"
#include "codegen/emit/ScoreCode.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Narrow.h"

#include <numeric>

using llvm::Value;

namespace nc::cpu {
namespace {

constexpr int64_t BlockKeys = PageMultiple;
constexpr int64_t MostParts = 8;
/// Reading more of a page in one run gains nothing.
constexpr int64_t LongestRunBytes = 32 << 10;
/// Queries of a task: enough to hide the copy of a block, and few enough to stay in L1.
constexpr int64_t UsualQueries = 96;

/// Stands in for the maximum of no scores.
Value *finiteOrZero(Code &code, Value *peak) {
  return code.CreateSelect(code.CreateFCmpOEQ(peak, Maths::like(peak, -INFINITY)),
                           Maths::like(peak, 0), peak);
}

struct Sizes {
  Sizes(const Site &site, CachedAttentionOp op, Choices &choices)
      : target(site.target), op(op), tokens(shapeOf(op.getOut())[0]),
        heads(shapeOf(op.getOut())[1]), valueWidth(shapeOf(op.getOut())[2]),
        keyHeads(shapeOf(op.getKeys())[1]), pageSize(shapeOf(op.getKeys())[2]),
        keyWidth(shapeOf(op.getKeys())[3]), listed(shapeOf(op.getPages())[1]),
        members(heads / keyHeads), blocks(listed * pageSize / BlockKeys),
        peakAt(roundUp(valueWidth, target.lanes)), partSize(peakAt + 16) {
    choices.kind("cached_attention");
    decide(choices, site.threads);
  }

  void decide(Choices &choices, int64_t threads) {
    parts = choices.number("key_splits", Domain::between(1, MostParts), [&] {
      int64_t count = std::min(MostParts, threads / std::gcd(threads, keyHeads));
      return picked(choices, count, "{0}, each in {1}, share one token among {2}",
                    counted(keyHeads, "key head"), counted(count, "part"),
                    counted(threads, "thread"));
    });
    taskTokens = choices.number("tokens_per_task", Domain::between(1, tokens), [&] {
      int64_t groups =
          std::max(ceilDiv(tokens * members, UsualQueries), threads / (keyHeads * parts));
      return ceilDiv(tokens, groups);
    });
    llvm::SmallVector<int64_t> bands;
    for (int64_t size = 1; size <= keyHeads; ++size)
      if (keyHeads % size == 0)
        bands.push_back(size);
    band = choices.number("heads_per_task", Domain::oneOf(bands), [&] {
      auto runBytes = [&](int64_t size) { return size * pageSize * keyWidth * 4; };
      auto suits = [&](int64_t size) {
        return size == 1 ||
               (runBytes(size) <= LongestRunBytes && size * taskTokens * members <= UsualQueries &&
                keyHeads / size * parts % threads == 0);
      };
      int64_t widest = *llvm::find_if(llvm::reverse(bands), suits);
      return picked(choices, widest, "a task reads {0} of a page in one run",
                    counted(widest, "head"));
    });
  }

  int64_t tokenGroups() const { return ceilDiv(tokens, taskTokens); }
  int64_t tasks() const { return tokenGroups() * (keyHeads / band) * parts; }

  /// A part's weighted values, then its largest score and the sum of its weights. Those of the
  /// queries that share a key head follow each other.
  Value *partOf(Phase &phase, const Index &part, const Index &keyHead, const Index &query) const {
    return phase.code.advance(
        phase.workspace(), ((part * keyHeads + keyHead) * (tokens * members) + query) * partSize);
  }

  const Target &target;
  mutable CachedAttentionOp op;
  int64_t tokens, heads, valueWidth, keyHeads, pageSize, keyWidth, listed;
  /// The query heads of a key head, and the blocks of the longest sequence.
  int64_t members, blocks;
  int64_t peakAt, partSize;
  int64_t parts = 1;
  /// The tokens and key heads of a task. Unlike `parts`, these change no bit.
  int64_t taskTokens = 1, band = 1;
};

void mergeParts(const Sizes &sizes, Phase &phase, const Index &token, const Index &keyHead,
                const Index &member) {
  Index tokenHead = token * sizes.heads + keyHead * sizes.members + member;
  Code &code = phase.code;
  Maths maths(code);
  llvm::Type *f32 = code.getFloatTy();
  Code::Values parts, factors;
  Value *peak = llvm::ConstantFP::get(f32, -INFINITY);
  for (int64_t part = 0; part < sizes.parts; ++part) {
    parts.push_back(sizes.partOf(phase, part, keyHead, token * sizes.members + member));
    peak = maths.max(peak, code.load(f32, parts.back(), sizes.peakAt));
  }
  peak = finiteOrZero(code, peak);
  Value *total = Maths::like(peak, 0);
  for (Value *part : parts) {
    factors.push_back(maths.exp(code.CreateFSub(code.load(f32, part, sizes.peakAt), peak)));
    total = maths.fma(factors.back(), code.load(f32, part, sizes.peakAt + 1), total);
  }
  CachedAttentionOp op = sizes.op;
  if (!op.getUnguarded())
    total = code.CreateSelect(code.CreateFCmpOEQ(total, Maths::like(total, 0)),
                              Maths::like(total, 1), total);
  if (op.getLse())
    code.store(code.CreateFAdd(peak, maths.log(total)), phase.outputs[1], tokenHead);
  for (Value *&factor : factors)
    factor = code.CreateFDiv(factor, total);
  code.forVectors(sizes.valueWidth, [&](const Index &channel) {
    Value *sum = nullptr;
    for (auto [part, factor] : llvm::zip(parts, factors)) {
      Value *term = code.load(f32, part, channel);
      sum = maths.fma(channel.varies() ? code.widen(factor) : factor, term,
                      sum ? sum : Maths::like(term, 0));
    }
    code.store(sum, phase.outputs[0], tokenHead * sizes.valueWidth + channel);
  });
}

/// Builds the task for one part of some tokens' keys, under one band of key heads.
class Part : Sizes {
public:
  Part(const Sizes &sizes, Phase &phase)
      : Sizes(sizes), phase(phase), code(phase.code), maths(code), lanes(code.lanes),
        queries(band * taskTokens * members), q(phase.scratch(queries * keyWidth)),
        peaks(phase.scratch(queries * BlockKeys)), totals(phase.scratch(queries * BlockKeys)),
        scores(phase.scratch(ceilDiv(blocks, parts) * queries * BlockKeys)),
        ranges(phase.scratch(2 * taskTokens)) {
    if (ScoreFunction(op).isGated())
      gates = phase.scratch(ceilDiv(blocks, parts) * queries * BlockKeys);
    Index upper;
    std::tie(upper, part) = code.divide(phase.task, parts);
    auto [group, bandNumber] = code.divide(upper, keyHeads / band);
    firstKeyHead = bandNumber * band;
    Value *begin = code.valueOf(group * taskTokens);
    own = spanFrom(code, begin, taskTokens, code.number(tokens));
    for (int64_t count = 1; count <= taskTokens; ++count)
      runSizes.push_back(count * members);
  }

  void build() {
    findRanges();
    forQueries([&](const Query &query) { start(query); });
    forRuns(/*cutsAtEnds=*/false, [&](const Run &run) { score(run); });
    forQueries([&](const Query &query) {
      Value *peak = code.CreateFPMaximumReduce(
          foldBlock(peaks, query, [&](Value *a, Value *b) { return maths.max(a, b); }));
      code.store(peak, resultOf(query), peakAt);
      code.store(finiteOrZero(code, peak), peaks, query.number * BlockKeys);
    });
    forRuns(/*cutsAtEnds=*/true, [&](const Run &run) { weigh(run); });
    forQueries([&](const Query &query) {
      Value *sums =
          foldBlock(totals, query, [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
      code.store(code.CreateFAddReduce(real(0), sums), resultOf(query), peakAt + 1);
      if (parts == 1)
        mergeParts(*this, phase, query.token, query.keyHead, query.member);
    });
  }

private:
  struct Query {
    Index token, keyHead, member;
    /// Among the task's.
    Index number;
  };

  /// Tokens that read the same block, under one of the band's key heads.
  struct Run {
    Span tokens;
    Index inBand;
    /// In their sequences, and among all blocks of a cache.
    Index block, stored;
    /// Where the part's next block of the last token is stored.
    Index next;
    /// The block's keys that are not after the tokens.
    Value *count;
  };

  Value *real(double number) { return llvm::ConstantFP::get(code.getFloatTy(), number); }
  Value *load(Value *base, const Index &index) { return code.load(code.getFloatTy(), base, index); }
  Value *narrow(Value *wide) {
    return code.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(32));
  }
  Value *integerAt(mlir::Value tensor, const Index &index) {
    return code.CreateSExt(phase.elements().get(tensor, index), code.getInt64Ty());
  }
  Index inTask(Value *token) { return code.atom(code.CreateSub(token, own.begin), taskTokens - 1); }

  /// Unrolled, over the keys of a block.
  void forKeys(Code::Body body) {
    for (int64_t first = 0; first < BlockKeys; first += lanes)
      body(code.lane(lanes) + first);
  }

  Value *foldBlock(Value *all, const Query &query,
                   llvm::function_ref<Value *(Value *, Value *)> merge) {
    Value *result = nullptr;
    forKeys([&](const Index &key) {
      Value *some = load(all, query.number * BlockKeys + key);
      result = result ? merge(result, some) : some;
    });
    return result;
  }

  Query queryOf(Value *token, const Index &inBand, const Index &member) {
    return {code.atom(token, tokens - 1), firstKeyHead + inBand, member,
            (inBand * taskTokens + inTask(token)) * members + member};
  }

  void forQueries(Span some, const Index &inBand, llvm::function_ref<void(const Query &)> body) {
    code.loop(some.begin, some.end, 1, [&](Value *token) {
      code.forEach(members, [&](const Index &member) { body(queryOf(token, inBand, member)); });
    });
  }

  void forQueries(llvm::function_ref<void(const Query &)> body) {
    code.forEach(band, [&](const Index &inBand) { forQueries(own, inBand, body); });
  }

  Value *resultOf(const Query &query) {
    return partOf(phase, part, query.keyHead, query.token * members + query.member);
  }

  /// Where a query's scores of a block start.
  Index placeOf(const Run &run, const Query &query) {
    return (code.divide(run.block, parts).first * queries + query.number) * BlockKeys;
  }

  /// Notes the keys that each token sees besides the leading ones.
  void findRanges() {
    longest = code.loop(own.begin, own.end, 1, {code.number(0)},
                        [&](Value *token, const Code::Values &old) -> Code::Values {
                          Value *position =
                              integerAt(op.getPositions(), code.atom(token, tokens - 1));
                          CodeMask::Keys seen =
                              CodeMask(KeyRange::of(op), {code})
                                  .keysOf(position, code.plus(position, 1), blocks * BlockKeys);
                          Index at = inTask(token) * 2;
                          code.store(narrow(seen.begin), ranges, at);
                          code.store(narrow(seen.end), ranges, at + 1);
                          return {code.most(old[0], seen.end)};
                        })[0];
  }

  /// In i32.
  Span rangeOf(Value *token) {
    Index at = inTask(token) * 2;
    return {code.load(code.getInt32Ty(), ranges, at), code.load(code.getInt32Ty(), ranges, at + 1)};
  }

  void start(const Query &query) {
    Emitter elements = phase.elements();
    Index first = (query.token * heads + query.keyHead * members + query.member) * keyWidth;
    code.forVectors(keyWidth, [&](const Index &channel) {
      code.store(elements.get(op.getQ(), first + channel), q, query.number * keyWidth + channel);
    });
    forKeys([&](const Index &key) {
      code.store(real(-INFINITY), peaks, query.number * BlockKeys + key);
      code.store(real(0), totals, query.number * BlockKeys + key);
    });
    code.zero(resultOf(query), peakAt);
  }

  Value *pageOf(Value *token, const Index &block) {
    Index entry = code.divide(block, pageSize / BlockKeys).first;
    Value *page = integerAt(op.getPages(), code.atom(token, tokens - 1) * listed + entry);
    return code.least(code.most(page, code.number(0)), code.number(shapeOf(op.getKeys())[0] - 1));
  }

  Index storedAt(Value *page, const Index &inBand, const Index &block) {
    int64_t inPage = pageSize / BlockKeys;
    return (code.atom(page, shapeOf(op.getKeys())[0] - 1) * keyHeads + firstKeyHead + inBand) *
               inPage +
           code.divide(block, inPage).second;
  }

  /// How many keys of a block are not after the token; 0 if it sees none of them.
  Value *countOf(Value *token, const Index &block) {
    Span seen = rangeOf(token);
    Value *first = narrow(code.valueOf(block * BlockKeys));
    Value *count = code.least(code.most(code.CreateSub(seen.end, first), code.getInt32(0)),
                              code.getInt32(BlockKeys));
    if (op.getWindow()) {
      Value *isNear = code.CreateICmpSGE(code.plus(first, BlockKeys - 1), seen.begin);
      Value *isLeading = code.CreateICmpSLT(first, code.getInt32(op.getLeading()));
      count = code.CreateSelect(code.CreateOr(isNear, isLeading), count, code.getInt32(0));
    }
    return code.CreateZExt(count, code.getInt64Ty());
  }

  /// With `cutsAtEnds`, the tokens of a run also have the same count.
  void forRuns(bool cutsAtEnds, llvm::function_ref<void(const Run &)> body) {
    Value *end = code.CreateUDiv(code.plus(longest, BlockKeys - 1), code.number(BlockKeys));
    code.loop(code.valueOf(part), end, parts, [&](Value *number) {
      Index block = code.atom(number, blocks - 1);
      code.loop(own.begin, own.end, 1, {own.begin},
                [&](Value *token, const Code::Values &first) -> Code::Values {
                  Value *after = code.plus(token, 1),
                        *next = code.least(after, code.plus(own.end, -1));
                  Value *page = pageOf(token, block), *count = countOf(token, block),
                        *nextCount = countOf(next, block);
                  Value *isSeen = code.CreateIsNotNull(count);
                  Value *isAlike = cutsAtEnds
                                       ? code.CreateICmpEQ(count, nextCount)
                                       : code.CreateICmpEQ(isSeen, code.CreateIsNotNull(nextCount));
                  Value *goesOn = code.CreateAnd({code.CreateICmpNE(next, token), isAlike,
                                                  code.CreateICmpEQ(page, pageOf(next, block))});
                  code.when(code.CreateAnd(isSeen, code.CreateNot(goesOn)), [&] {
                    Index later = code.clamp(block + parts, blocks - 1);
                    Value *laterPage = pageOf(token, later);
                    code.forEach(band, [&](const Index &inBand) {
                      body({{first[0], after},
                            inBand,
                            block,
                            storedAt(page, inBand, block),
                            storedAt(laterPage, inBand, later),
                            count});
                    });
                  });
                  return {code.CreateSelect(goesOn, first[0], after)};
                });
    });
  }

  /// Has the product fetch the run's next block, since the processor cannot foresee its page.
  void multiplyAhead(const Run &run, mlir::Value cache, ProductLayout layout, Product product,
                     int64_t mostDepth, int64_t vectors) {
    mlir::Value source = stripViews(cache);
    if (mlir::Value narrowed = widenedBy(source))
      source = narrowed;
    int64_t length = BlockKeys * shapeOf(cache)[3] * bytesOf(source) / sizeOf(source) / 4;
    if (auto found = phase.arguments.find(source); found != phase.arguments.end()) {
      layout.aheadStep = ceilDiv(length, mostDepth);
      product.ahead = code.advance(found->second.base, run.next * length);
    }
    Value *count = code.times(code.CreateSub(run.tokens.end, run.tokens.begin), members);
    multiplyRows(code, target, layout, product, count, runSizes, vectors);
  }

  /// A block as the tiles read it, and the distance between its rows. That is the cache itself
  /// where it lies so in f32, and else a copy. Keys are `[channel, key]`, and values `[key,
  /// channel]`.
  std::pair<Value *, int64_t> read(const Run &run, bool isKeys) {
    mlir::Value cache = isKeys ? op.getKeys() : op.getValues();
    int64_t width = shapeOf(cache)[3];
    int64_t columns = isKeys ? BlockKeys : width, depth = isKeys ? width : BlockKeys;
    Operand operand(phase, target, cache, isKeys ? MatmulSide::Lhs : MatmulSide::Rhs, columns,
                    depth, run.stored, Precision::F32);
    if (const auto &memory = operand.inMemory();
        memory && operand.isReadable() && memory->lineStride == 1 && columns % lanes == 0)
      return {memory->base, memory->depthStride};

    int64_t stride = roundUp(columns, lanes);
    Value *copy = phase.scratch(depth * stride);
    Emitter elements = phase.elements();
    code.forRange(
        code.number(0), isKeys ? code.number(depth) : run.count, depth, [&](const Index &row) {
          for (int64_t first = 0; first < columns; first += lanes) {
            Index column = code.lane(std::min(lanes, columns - first)) + first;
            Index at = run.stored * (BlockKeys * width) +
                       (isKeys ? column * width + row : row * width + column);
            code.store(elements.get(cache, at), copy, row * stride + code.lane(lanes) + first);
          }
        });
    return {copy, stride};
  }

  void score(const Run &run) {
    auto [keys, stride] = read(run, /*isKeys=*/true);
    Query first = queryOf(run.tokens.begin, run.inBand, 0);
    multiplyAhead(run, op.getKeys(),
                  {.aRow = keyWidth, .aDepth = 1, .bDepth = stride, .cRow = BlockKeys},
                  {.a = code.advance(q, first.number * keyWidth),
                   .b = keys,
                   .c = code.advance(scores, placeOf(run, first)),
                   .depth = code.number(keyWidth),
                   .accumulate = code.getFalse()},
                  keyWidth, BlockKeys / lanes);
    forQueries(run.tokens, run.inBand, [&](const Query &query) {
      forKeys([&](const Index &key) { applyRegion(run, query, key); });
    });
  }

  /// Turns a vector of dot products into scores.
  void applyRegion(const Run &run, const Query &query, const Index &inBlock) {
    Index at = placeOf(run, query) + inBlock, key = run.block * BlockKeys + inBlock;
    Index head = query.keyHead * members + query.member;
    Value *keys = code.CreateAdd(code.widen(narrow(code.valueOf(run.block * BlockKeys))),
                                 narrow(code.valueOf(inBlock)));
    auto isBelow = [&](Value *limit) { return code.CreateICmpSLT(keys, code.widen(limit)); };
    Span seen = rangeOf(code.valueOf(query.token));
    Value *visible = isBelow(seen.end);
    if (op.getWindow())
      visible = code.CreateAnd(visible, code.CreateOr(code.CreateNot(isBelow(seen.begin)),
                                                      isBelow(code.getInt32(op.getLeading()))));
    ScoreFunction function(op);
    Emitter elements = phase.elements();
    ScoreCode values(code, elements, function, Bounds(op.getScore(), std::nullopt),
                     {0,
                      head,
                      query.token,
                      key,
                      {load(scores, at), narrow(code.valueOf(head)),
                       elements.get(op.getPositions(), query.token), keys}});
    Value *hidden = code.widen(real(-INFINITY));
    Value *score = code.CreateSelect(visible, code.widen(values[function.yielded()[0]]), hidden);
    code.store(score, scores, at);
    if (gates)
      code.store(code.CreateSelect(code.CreateFCmpUNE(score, hidden),
                                   code.widen(values[function.yielded()[1]]), code.widen(real(0))),
                 gates, at);
    Index peak = query.number * BlockKeys + inBlock;
    // In the other order LLVM makes this a masked store, which is slow with AVX2.
    code.store(maths.max(score, load(peaks, peak)), peaks, peak);
  }

  void weigh(const Run &run) {
    forQueries(run.tokens, run.inBand, [&](const Query &query) {
      Value *shift = code.widen(load(peaks, query.number * BlockKeys));
      forKeys([&](const Index &key) {
        Index at = placeOf(run, query) + key, total = query.number * BlockKeys + key;
        Value *weights = maths.exp(code.CreateFSub(load(scores, at), shift));
        code.store(gates ? code.CreateFMul(weights, load(gates, at)) : weights, scores, at);
        code.store(code.CreateFAdd(load(totals, total), weights), totals, total);
      });
    });
    auto [values, stride] = read(run, /*isKeys=*/false);
    Query first = queryOf(run.tokens.begin, run.inBand, 0);
    // What lies after the tokens is stale, and may be NaN.
    multiplyAhead(run, op.getValues(),
                  {.aRow = BlockKeys, .aDepth = 1, .bDepth = stride, .cRow = partSize},
                  {.a = code.advance(scores, placeOf(run, first)),
                   .b = values,
                   .c = resultOf(first),
                   .depth = run.count,
                   .accumulate = code.getTrue()},
                  BlockKeys, peakAt / lanes);
  }

  Phase &phase;
  Code &code;
  Maths maths;
  int64_t lanes, queries;
  Value *q;
  /// A block's worth of numbers for each query. Once all scores are known, the first of `peaks` is
  /// what they are shifted by.
  Value *peaks, *totals;
  /// As `[block, query, key]`.
  Value *scores, *gates = nullptr;
  Value *ranges, *longest = nullptr;
  Index firstKeyHead, part;
  Span own;
  /// The numbers of queries that a run may have.
  llvm::SmallVector<int64_t> runSizes;
};

} // namespace

Generator scheduleCachedAttention(const Site &site, CachedAttentionOp op, Choices &choices) {
  return [sizes = Sizes(site, op, choices)](KernelBuilder &builder) {
    builder.info.workspaceBytes = sizes.tokens * sizes.heads * sizes.parts * sizes.partSize * 4;
    builder.phase(sizes.tasks(), [&](Phase &phase) { Part(sizes, phase).build(); });
    if (sizes.parts > 1)
      builder.phase(sizes.tokenGroups(), [&](Phase &phase) {
        Code &code = phase.code;
        Span own = spanFrom(code, code.valueOf(phase.task * sizes.taskTokens), sizes.taskTokens,
                            code.number(sizes.tokens));
        code.forRange(own.begin, own.end, sizes.tokens, [&](const Index &token) {
          code.forEach(sizes.heads, [&](const Index &head) {
            auto [keyHead, member] = code.divide(head, sizes.members);
            mergeParts(sizes, phase, token, keyHead, member);
          });
        });
      });
  };
}

} // namespace nc::cpu
