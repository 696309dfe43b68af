// Cached attention gives a block to each head of each token. Its warps share out the keys
// that the token sees, a lane for every 32nd channel, and each keeps a running softmax of its own.
// They merge these through shared memory.
#include "codegen/ptx/common/Decode.h"

#include "codegen/emit/CodeMask.h"
#include "codegen/emit/ScoreCode.h"
#include "codegen/ptx/common/Schedules.h"

using llvm::Value;

namespace nc::ptx {
namespace {

constexpr int64_t MostWarps = 16, KeysPerWarp = 16;
constexpr int64_t SharedFloats = 8192;
/// A lane holds its channels in registers.
constexpr int64_t WidestHead = 1024;

class AttentionBlock {
public:
  AttentionBlock(Phase &phase, CachedAttentionOp op, Memory out, Memory lse)
      : phase(phase), code(phase.code), maths(code), elements(phase.elements()), op(op), out(out),
        lse(lse), heads(shapeOf(op.getOut())[1]), width(shapeOf(op.getOut())[2]),
        warps(phase.threads / WarpSize), listed(shapeOf(op.getPages())[1]),
        cache(shapeOf(op.getKeys())) {
    std::tie(token, head) = code.divide(phase.block, heads);
  }

  void build() {
    int64_t keys = listed * cache[2];
    Int position(code, elements.get(op.getPositions(), token));
    // Both are clamped first, since a position is any i32.
    CodeMask::Keys seen = CodeMask(KeyRange::of(op), {code})
                              .keysOf(position.atLeast(-1), position.atMost(keys - 1) + 1, keys);
    Int leading(code, seen.leading), end(code, seen.end);
    Int skipped = Int(code, seen.begin) - leading;

    Code::Values query = channelsOf(op.getQ(), phase.block);
    // The largest score, the sum of the weights, and the weighted values.
    Code::Values state(2 + ceilDiv(width, WarpSize), code.real(0));
    state[0] = code.real(-INFINITY);
    Int trips = (end - skipped - phase.warp + (warps - 1)) / warps;
    state = code.repeat(trips, state, [&](Int trip, const Code::Values &old) {
      Int item = trip * warps + phase.warp;
      Int key = code.pick(item < leading, item, item + skipped);
      Index place = code.indexOf(key, keys);
      Index row = rowOf(place);
      Value *dot = code.real(0);
      for (auto [a, b] : llvm::zip(query, channelsOf(op.getKeys(), row)))
        dot = maths.fma(a, b, dot);
      Code::Values values = channelsOf(op.getValues(), row);
      dot =
          code.foldLanes(dot, WarpSize, [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
      ScoreFunction function(op);
      ScoreCode region(code, elements, function, Bounds(op.getScore(), std::nullopt),
                       {0, head, token, place, {dot, code.narrow(head), position, key}});
      Value *score = region[function.yielded()[0]];
      if (function.isGated()) {
        // The gate of a hidden key need not be finite.
        Value *gate = code.CreateSelect(code.CreateFCmpUNE(score, code.real(-INFINITY)),
                                        region[function.yielded()[function.gateAt]], code.real(0));
        for (Value *&value : values)
          value = code.CreateFMul(value, gate);
      }
      values.insert(values.begin(), {score, code.real(1)});
      return merge(old, values);
    });
    finish(state);
  }

private:
  Index rowOf(const Index &key) {
    auto [entry, place] = code.divide(key, cache[2]);
    Int page(code, elements.get(op.getPages(), token * listed + entry));
    Index keyHead = code.divide(head, heads / cache[1]).first;
    return (code.indexOf(page.atLeast(0).atMost(cache[0] - 1), cache[0]) * cache[1] + keyHead) *
               cache[2] +
           place;
  }

  /// This lane's elements of a row, and zeros past its end.
  Code::Values channelsOf(mlir::Value tensor, const Index &row) {
    int64_t length = shapeOf(tensor).back();
    Code::Values found;
    for (int64_t first = 0; first < length; first += WarpSize) {
      Int channel = phase.lane + first;
      bool whole = first + WarpSize <= length;
      Value *own = elements.get(
          tensor,
          row * length + code.indexOf(whole ? channel : channel.atMost(length - 1), length));
      found.push_back(whole ? own : code.CreateSelect(channel < length, own, code.real(0)));
    }
    return found;
  }

  Code::Values merge(const Code::Values &a, const Code::Values &b) {
    Code::Values merged{maths.max(a[0], b[0])};
    Value *peak = code.CreateSelect(code.CreateFCmpOEQ(merged[0], code.real(-INFINITY)),
                                    code.real(0), merged[0]);
    Value *ofA = maths.exp(code.CreateFSub(a[0], peak));
    Value *ofB = maths.exp(code.CreateFSub(b[0], peak));
    for (size_t i = 1; i < a.size(); ++i)
      merged.push_back(maths.fma(ofB, b[i], code.CreateFMul(ofA, a[i])));
    return merged;
  }

  void finish(const Code::Values &state) {
    auto count = static_cast<int64_t>(state.size());
    Int shared = phase.shared(count * phase.threads * 4);
    for (int64_t i = 0; i < count; ++i)
      code.storeShared(shared + (phase.thread + i * phase.threads) * 4, {state[i]});
    // Every warp's sums are in place.
    code.syncBlock();
    code.when(phase.warp.equals(0), [&] {
      Code::Values all =
          code.repeat(code.integer(warps - 1), state, [&](Int other, const Code::Values &old) {
            Int first = shared + ((other + 1) * WarpSize + phase.lane) * 4;
            Code::Values theirs;
            for (int64_t i = 0; i < count; ++i)
              theirs.push_back(
                  code.loadShared(code.getFloatTy(), first + i * phase.threads * 4)[0]);
            return merge(old, theirs);
          });
      Value *isEmpty = code.CreateFCmpOEQ(all[1], code.real(0));
      Value *total = op.getUnguarded() ? all[1] : code.CreateSelect(isEmpty, code.real(1), all[1]);
      if (op.getLse())
        code.when(phase.lane.equals(0), [&] {
          code.store(code.CreateSelect(isEmpty, code.real(op.getUnguarded() ? -INFINITY : 0),
                                       code.CreateFAdd(all[0], maths.log(all[1]))),
                     phase.pointer(lse), phase.block);
        });
      for (int64_t i = 2; i < count; ++i) {
        Int channel = phase.lane + (i - 2) * WarpSize;
        code.when(channel < width, [&] {
          code.store(code.CreateFDiv(all[i], total), phase.pointer(out),
                     phase.block * width + code.indexOf(channel, width));
        });
      }
    });
  }

  Phase &phase;
  GpuCode &code;
  Maths maths;
  Emitter elements;
  CachedAttentionOp op;
  /// The second only if the op gives an lse.
  Memory out, lse;
  int64_t heads, width, warps, listed;
  llvm::ArrayRef<int64_t> cache;
  Index token, head;
};

} // namespace

void buildCachedAttention(KernelBuilder &builder, CachedAttentionOp op) {
  int64_t width = shapeOf(op.getOut())[2];
  if (std::max(width, shapeOf(op.getQ())[2]) > WidestHead) {
    builder.refusal = "its heads are wider than " + std::to_string(WidestHead);
    return;
  }
  int64_t keys = shapeOf(op.getPages())[1] * shapeOf(op.getKeys())[2];
  keys = KeyRange::of(op).mostKeys(keys);
  // A warp hands over its channels, its largest score and its sum of weights.
  int64_t floats = roundUp(width, WarpSize) + 2 * WarpSize;
  int64_t warps = builder.choices.number("warps", Domain::between(1, MostWarps), [&] {
    int64_t count = std::min({MostWarps, ceilDiv(keys, KeysPerWarp), SharedFloats / floats});
    builder.choices.because(llvm::formatv("{0} warps take at most {1} of the {2} keys each", count,
                                          ceilDiv(keys, count), keys));
    return count;
  });
  builder.requireShared(4 * floats * warps, "the sums of " + llvm::Twine(warps) + " warps");
  Memory out = builder.placeFor(op.getOut());
  Memory lse = op.getLse() ? builder.placeFor(op.getLse()) : Memory();
  builder.phase(sizeOf(op.getOut()) / width, warps * WarpSize,
                [&](Phase &phase) { AttentionBlock(phase, op, out, lse).build(); });
}

/// A thread for each element.
void buildCacheWrite(KernelBuilder &builder, CacheWriteOp op) {
  Memory cache = builder.placeFor(op);
  auto given = llvm::dyn_cast<mlir::BlockArgument>(op.getCache());
  if (!given || !builder.usage.aliases.contains({given.getArgNumber(), cache.pointer}))
    buildMap(builder, Store{op.getCache(), cache});

  llvm::ArrayRef<int64_t> shape = shapeOf(op);
  int64_t heads = shape[1], pageSize = shape[2], width = shape[3];
  int64_t tokens = sizeOf(op.getSlots()), slots = std::min<int64_t>(shape[0] * pageSize, INT32_MAX);
  int64_t threads = builder.decideThreads(sizeOf(op.getRows()), 128);
  builder.phase(ceilDiv(sizeOf(op.getRows()), threads), threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    phase.forGroups(sizeOf(op.getRows()), 1, [&](const Index &element) {
      Emitter elements = phase.elements();
      auto [row, channel] = code.divide(element, width);
      auto [token, head] = code.divide(row, heads);
      Int slot(code, elements.get(op.getSlots(), token));
      Int next = code.narrow(token) + 1;
      // A slot has one writer: the last token that names it.
      Code::Values writes = code.repeat(
          code.integer(tokens) - next, {code.CreateICmpULT(slot, code.integer(slots))},
          [&](Int later, const Code::Values &old) {
            Value *theirs = elements.get(op.getSlots(), code.indexOf(next + later, tokens));
            return Code::Values{code.CreateAnd(old[0], code.CreateICmpNE(theirs, slot))};
          });
      code.when(writes[0], [&] {
        auto [page, place] = code.divide(code.indexOf(slot, slots), pageSize);
        code.store(elements.get(op.getRows(), element), phase.pointer(cache),
                   ((page * heads + head) * pageSize + place) * width + channel);
      });
    });
  });
}

} // namespace nc::ptx
