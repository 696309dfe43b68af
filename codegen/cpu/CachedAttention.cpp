// The schedules that write and read a paged cache.
//
// Attention takes its keys in blocks of one vector's length, and only the blocks that the token
// sees. A task takes a band of key heads, since those lie side by side in a page. Their blocks are
// cut into parts, so that a single token keeps all threads busy. A second phase merges the parts.
#include "codegen/cpu/KernelBuilder.h"
#include "codegen/cpu/Tiles.h"
#include "codegen/emit/CodeMask.h"
#include "codegen/emit/ScoreCode.h"

#include <numeric>

using llvm::Value;

namespace nc::cpu {
namespace {

constexpr int64_t MostParts = 8;
/// Vectors of a head that are summed in registers at once.
constexpr int64_t MostSums = 8;
/// Reading more of a page in one run gains nothing.
constexpr int64_t LongestRunBytes = 32 << 10;
/// Sequences differ in length, so it takes this many tasks for each thread to even them out.
constexpr int64_t EvenTasks = 8;

Value *integerAt(Code &code, Emitter &elements, mlir::Value tensor, const Index &index) {
  return code.CreateSExt(elements.get(tensor, index), code.getInt64Ty());
}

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
    llvm::SmallVector<int64_t> bands;
    for (int64_t size = 1; size <= keyHeads; ++size)
      if (keyHeads % size == 0)
        bands.push_back(size);
    band = choices.number("heads_per_task", Domain::oneOf(bands), [&] {
      auto runBytes = [&](int64_t size) { return size * pageSize * keyWidth * 4; };
      auto suits = [&](int64_t size) {
        int64_t perToken = keyHeads / size * parts;
        return size == 1 || (runBytes(size) <= LongestRunBytes &&
                             (perToken % threads == 0 || tokens * perToken >= EvenTasks * threads));
      };
      int64_t widest = *llvm::find_if(llvm::reverse(bands), suits);
      return picked(choices, widest,
                    "a task reads {0} bytes of a page in one run, which leaves {1}",
                    runBytes(widest), counted(tokens * (keyHeads / widest) * parts, "task"));
    });
  }

  int64_t tasks() const { return tokens * (keyHeads / band) * parts; }

  /// A part's weighted values, then its largest score and the sum of its weights.
  Value *partOf(Phase &phase, const Index &tokenHead, const Index &part) const {
    return phase.code.advance(phase.workspace(), (tokenHead * parts + part) * partSize);
  }

  const Target &target;
  CachedAttentionOp op;
  int64_t tokens, heads, valueWidth, keyHeads, pageSize, keyWidth, listed, peakAt, partSize;
  int64_t parts = 1;
  /// The key heads of a task. Unlike `parts`, this changes no bit, and may depend on the tokens.
  int64_t band = 1;
};

/// Builds the task for one part of one token's keys, under one band of key heads.
class Part : Sizes {
public:
  Part(const Sizes &sizes, Phase &phase)
      : Sizes(sizes), phase(phase), code(phase.code), maths(code), elements(phase.elements()),
        lanes(code.lanes), members(heads / keyHeads), lane(code.lane(lanes)),
        scores(phase.scratch(band * members * listed * pageSize)),
        zeros(llvm::Constant::getNullValue(code.vectorOf(code.getFloatTy()))) {
    if (ScoreFunction(op).isGated())
      gates = phase.scratch(band * members * listed * pageSize);
    Index upper;
    std::tie(upper, part) = code.divide(phase.task, parts);
    std::tie(token, firstKeyHead) = code.divide(upper, keyHeads / band);
    firstKeyHead = firstKeyHead * band;
    position = integerAt(code, elements, op.getPositions(), token);
    seen = CodeMask(KeyRange::of(op), {code})
               .keysOf(position, code.plus(position, 1), listed * pageSize);

    Value *firstBlock = over(seen.begin, lanes);
    leadingBlocks = code.least(code.number(ceilDiv(op.getLeading(), lanes)), firstBlock);
    skipped = code.CreateSub(firstBlock, leadingBlocks);
    Value *blocks = code.CreateSub(over(code.plus(seen.end, lanes - 1), lanes), skipped);
    from = over(code.CreateMul(blocks, code.valueOf(part)), parts);
    to = over(code.CreateMul(blocks, code.valueOf(part + 1)), parts);
  }

  void build() {
    Value *products = phase.scratch(lanes * lanes), *turned = phase.scratch(lanes * lanes);
    forBlocks(op.getKeys(), [&](const Visit &visit) { scoreKeys(visit, products, turned); });
    code.forEach(band * members, [&](const Index &own) { weigh(own); });
    forBlocks(op.getValues(), [&](const Visit &visit) {
      for (int64_t first = 0; first < valueWidth; first += MostSums * lanes)
        sumValues(visit, first, std::min(first + MostSums * lanes, valueWidth));
    });
  }

private:
  /// One block, for the task's query head number `own`.
  struct Visit {
    Value *block;
    Index own, row;
    /// The rows that will be read next, if they are in memory. The processor cannot foresee them.
    Value *next;
  };

  Value *over(Value *number, int64_t divisor) {
    return code.CreateUDiv(number, code.number(divisor));
  }

  Value *firstKeyOf(Value *block) {
    Value *gap =
        code.CreateSelect(code.CreateICmpSLT(block, leadingBlocks), code.number(0), skipped);
    return code.times(code.CreateAdd(block, gap), lanes);
  }

  /// The row of the caches at which a block starts, for the first key head.
  Index rowOf(Value *block) {
    int64_t blocksInPage = pageSize / lanes, last = shapeOf(op.getKeys())[0] - 1;
    auto [entry, inPage] = code.divide(
        code.atom(over(firstKeyOf(block), lanes), listed * blocksInPage - 1), blocksInPage);
    Value *page = integerAt(code, elements, op.getPages(), token * listed + entry);
    page = code.least(code.most(page, code.number(0)), code.number(last));
    return (code.atom(page, last) * keyHeads + firstKeyHead) * pageSize + inPage * lanes;
  }

  /// Null if the cache is not an argument.
  Value *addressOf(mlir::Value cache, const Index &row) {
    auto found = phase.arguments.find(cache);
    return found == phase.arguments.end()
               ? nullptr
               : code.advance(found->second.base, row * shapeOf(cache)[3]);
  }

  void forBlocks(mlir::Value cache, llvm::function_ref<void(const Visit &)> body) {
    code.loop(from, to, 1, [&](Value *block) {
      Index first = rowOf(block);
      // After the last keys come the first values.
      Value *isLast = code.CreateICmpEQ(code.plus(block, 1), to);
      Index following = rowOf(code.CreateSelect(isLast, from, code.plus(block, 1)));
      Value *after = addressOf(cache, following), *values = addressOf(op.getValues(), following);
      if (after && values)
        after = code.CreateSelect(isLast, values, after);
      code.forEach(band, [&](const Index &keyHead) {
        Index row = first + keyHead * pageSize;
        Value *next = after;
        if (after && band > 1)
          next = code.CreateSelect(code.CreateICmpEQ(code.valueOf(keyHead), code.number(band - 1)),
                                   after, addressOf(cache, row + pageSize));
        code.forEach(members, [&](const Index &member) {
          body({block, keyHead * members + member, row, next});
        });
      });
    });
  }

  void prefetch(const Visit &visit, const Index &key, int64_t width) {
    if (visit.next)
      prefetchRow(code, code.advance(visit.next, key * width), width);
  }

  /// A vector of a row from `channel` on, with zeros past the row's end.
  Value *vectorAt(mlir::Value tensor, const Index &row, int64_t channel) {
    int64_t width = shapeOf(tensor).back();
    Index some = code.lane(std::min(lanes, width - channel));
    Value *found = elements.get(tensor, row * width + channel + some);
    if (!some.varies())
      return code.CreateInsertElement(zeros, found, 0UL);
    return some.mask() ? code.CreateSelect(some.mask(), code.widen(found), zeros)
                       : code.widen(found);
  }

  Index headOf(const Index &own) const { return firstKeyHead * members + own; }
  Value *resultOf(const Index &own) { return partOf(phase, token * heads + headOf(own), part); }
  Value *blockOf(Value *all, const Index &own, Value *block) {
    return code.advance(code.advance(all, own * (listed * pageSize)), code.times(block, lanes));
  }
  Value *scoresOf(const Index &own, Value *block) { return blockOf(scores, own, block); }

  void scoreKeys(const Visit &visit, Value *products, Value *turned) {
    Code::Values query;
    for (int64_t channel = 0; channel < keyWidth; channel += lanes)
      query.push_back(vectorAt(op.getQ(), token * heads + headOf(visit.own), channel));
    code.forEach(lanes, [&](const Index &key) {
      prefetch(visit, key, keyWidth);
      Value *sum = zeros;
      for (int64_t v = 0; v < std::ssize(query); ++v)
        sum = maths.fma(query[v], vectorAt(op.getKeys(), visit.row + key, v * lanes), sum);
      code.store(sum, products, key * lanes + lane);
    });
    transposeSquare(code, target, products, lanes, turned, lanes, lanes);
    Code::Values sums;
    for (int64_t i = 0; i < lanes; ++i)
      sums.push_back(code.load(code.getFloatTy(), turned, lane + i * lanes));
    for (int64_t i = 0; i + 1 < std::ssize(sums); i += 2)
      sums.push_back(code.CreateFAdd(sums[i], sums[i + 1]));
    storeScores(visit, sums.back());
  }

  void storeScores(const Visit &visit, Value *dots) {
    Index head = headOf(visit.own);
    Value *firstKey = firstKeyOf(visit.block);
    auto narrow = [&](Value *wide) {
      return code.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(32));
    };
    Value *keys = code.CreateAdd(code.widen(narrow(firstKey)), narrow(code.valueOf(lane)));
    auto isBelow = [&](Value *limit) {
      return code.CreateICmpSLT(keys, code.widen(narrow(limit)));
    };
    Value *near = code.CreateNot(isBelow(seen.begin));
    Value *visible = code.CreateOr(near, isBelow(code.number(op.getLeading())));
    ScoreFunction function(op);
    Index key = code.atom(over(firstKey, lanes), listed * pageSize / lanes - 1) * lanes + lane;
    ScoreCode values(
        code, elements, function, Bounds(op.getScore(), std::nullopt),
        {0, head, token, key, {dots, narrow(code.valueOf(head)), narrow(position), keys}});
    Value *hidden = Maths::like(zeros, -INFINITY);
    Value *own = code.CreateSelect(code.CreateAnd(visible, isBelow(seen.end)),
                                   code.widen(values[function.yielded()[0]]), hidden);
    code.store(own, scoresOf(visit.own, visit.block), lane);
    if (gates)
      code.store(code.CreateSelect(code.CreateFCmpUNE(own, hidden),
                                   code.widen(values[function.yielded()[1]]), zeros),
                 blockOf(gates, visit.own, visit.block), lane);
  }

  /// Turns a head's scores into weights, and starts its result.
  void weigh(const Index &own) {
    auto scoresAt = [&](Value *block) {
      return code.load(code.getFloatTy(), scoresOf(own, block), lane);
    };
    Code::Values peaks = code.loop(from, to, 1, {Maths::like(zeros, -INFINITY)},
                                   [&](Value *block, const Code::Values &old) {
                                     return Code::Values{maths.max(old[0], scoresAt(block))};
                                   });
    Value *peak = code.CreateFPMaximumReduce(peaks[0]);
    Value *shift = code.widen(finiteOrZero(code, peak));
    Code::Values total =
        code.loop(from, to, 1, {zeros}, [&](Value *block, const Code::Values &old) {
          Value *weights = maths.exp(code.CreateFSub(scoresAt(block), shift));
          Value *gated = weights;
          if (gates)
            gated = code.CreateFMul(gated,
                                    code.load(code.getFloatTy(), blockOf(gates, own, block), lane));
          code.store(gated, scoresOf(own, block), lane);
          return Code::Values{code.CreateFAdd(old[0], weights)};
        });
    Value *result = resultOf(own);
    code.zero(result, peakAt);
    code.store(peak, result, peakAt);
    code.store(code.CreateFAddReduce(Maths::like(peak, 0), total[0]), result, peakAt + 1);
  }

  void sumValues(const Visit &visit, int64_t first, int64_t last) {
    Value *result = resultOf(visit.own), *weights = scoresOf(visit.own, visit.block);
    Code::Values sums;
    for (int64_t channel = first; channel < last; channel += lanes)
      sums.push_back(code.load(code.getFloatTy(), result, lane + channel));
    // What lies after the token is stale, and may be NaN.
    Value *count =
        code.least(code.number(lanes), code.CreateSub(seen.end, firstKeyOf(visit.block)));
    sums = code.loop(code.number(0), count, 1, sums, [&](Value *counter, Code::Values totals) {
      Index key = code.atom(counter, lanes - 1);
      if (first == 0)
        prefetch(visit, key, valueWidth);
      Value *weight = code.widen(code.load(code.getFloatTy(), weights, key));
      for (int64_t v = 0; v < std::ssize(totals); ++v)
        totals[v] = maths.fma(weight, vectorAt(op.getValues(), visit.row + key, first + v * lanes),
                              totals[v]);
      return totals;
    });
    for (int64_t v = 0; v < std::ssize(sums); ++v)
      code.store(sums[v], result, lane + (first + v * lanes));
  }

  Phase &phase;
  Code &code;
  Maths maths;
  Emitter elements;
  int64_t lanes;
  /// The query heads of a key head.
  int64_t members;
  Index lane, token, firstKeyHead, part;
  Value *scores, *zeros;
  Value *gates = nullptr, *position = nullptr;
  CodeMask::Keys seen{};
  /// Blocks are numbered without the `skipped` ones that follow the leading ones.
  Value *leadingBlocks = nullptr, *skipped = nullptr;
  /// This part's blocks.
  Value *from = nullptr, *to = nullptr;
};

void mergeParts(const Sizes &sizes, Phase &phase, const Index &tokenHead) {
  Code &code = phase.code;
  Maths maths(code);
  llvm::Type *f32 = code.getFloatTy();
  Code::Values parts, factors;
  Value *peak = llvm::ConstantFP::get(f32, -INFINITY);
  for (int64_t part = 0; part < sizes.parts; ++part) {
    parts.push_back(sizes.partOf(phase, tokenHead, part));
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

void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op) {
  llvm::ArrayRef<int64_t> shape = shapeOf(op);
  int64_t heads = shape[1], pageSize = shape[2], width = shape[3], slots = shape[0] * pageSize;
  builder.phase(1, [&](Phase &phase) {
    Code &code = phase.code;
    auto given = phase.arguments.find(op.getCache());
    Value *differs = given == phase.arguments.end()
                         ? code.getTrue()
                         : code.CreateICmpNE(given->second.base, phase.outputs[0]);
    code.when(differs, [&] {
      Emitter elements = phase.elements();
      elements.forElements({op.getCache()}, sizeOf(op), [&](const Index &index) {
        code.store(elements.get(op.getCache(), index), phase.outputs[0], index);
      });
    });
    code.forEach(sizeOf(op.getSlots()), [&](const Index &token) {
      Emitter elements = phase.elements();
      Value *slot = integerAt(code, elements, op.getSlots(), token);
      code.when(code.CreateICmpULT(slot, code.number(slots)), [&] {
        auto [page, place] = code.divide(code.atom(slot, slots - 1), pageSize);
        code.forEach(heads, [&](const Index &head) {
          elements.forElements({op.getRows()}, width, [&](const Index &channel) {
            code.store(elements.get(op.getRows(), (token * heads + head) * width + channel),
                       phase.outputs[0],
                       ((page * heads + head) * pageSize + place) * width + channel);
          });
        });
      });
    });
  });
}

} // namespace

Generator scheduleCachedAttention(const Site &site, CachedAttentionOp op, Choices &choices) {
  return [sizes = Sizes(site, op, choices)](KernelBuilder &builder) {
    builder.info.workspaceBytes = sizes.tokens * sizes.heads * sizes.parts * sizes.partSize * 4;
    builder.phase(sizes.tasks(), [&](Phase &phase) { Part(sizes, phase).build(); });
    builder.phase(sizes.tokens, [&](Phase &phase) {
      phase.code.forEach(sizes.heads, [&](const Index &head) {
        mergeParts(sizes, phase, phase.task * sizes.heads + head);
      });
    });
  };
}

Generator scheduleCacheWrite(CacheWriteOp op, Choices &choices) {
  choices.kind("cache_write");
  choices.because("a step of " + counted(sizeOf(op.getSlots()), "token") +
                  " writes too little to share among threads");
  return [op](KernelBuilder &builder) { buildCacheWrite(builder, op); };
}

} // namespace nc::cpu
