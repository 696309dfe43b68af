#include "codegen/ptx/common/AttentionWalk.h"

#include "codegen/emit/CodeMask.h"
#include "codegen/emit/ScoreCode.h"

using llvm::Value;

namespace nc::ptx {

Int TileRange::at(GpuCode &code, Int step) const {
  if (list)
    return {code,
            code.CreateLoad(code.getInt32Ty(), code.moved(list, (step + 1).atMost(count), 4))};
  return code.pick(step < leading, step, step + skipped);
}

static TileRange keyTiles(GpuCode &code, const AttentionProblem &problem, Int firstQuery,
                          int64_t count, int64_t size) {
  const KeyRange &range = problem.range;
  CodeMask mask(range, {code});
  Int zero = code.integer(0);
  Int end(code, mask.keysEnd((firstQuery + count).atMost(problem.q.length), problem.k.length));
  Int last = (end + (size - 1)) / size;
  if (!range.window)
    return {last, zero, zero};
  Int first = (Int(code, mask.keysBegin(firstQuery)) / size).atMost(last);
  Int kept = first.atMost(ceilDiv(range.leading, size));
  return {last - (first - kept), kept, first - kept};
}

static TileRange queryTiles(GpuCode &code, const AttentionProblem &problem, Int firstKey,
                            int64_t count, int64_t size) {
  CodeMask mask(problem.range, {code});
  Int last = (Int(code, mask.queriesEnd(firstKey, count, problem.q.length)) + (size - 1)) / size;
  Int first = Int(code, mask.queriesBegin(firstKey)) / size;
  if (problem.range.causal)
    first = first.atMost(last);
  return {last - first, code.integer(0), first};
}

TileRange TileWalk::inRange(GpuCode &code, Int first) const {
  return (ownsKeys ? queryTiles : keyTiles)(code, problem, first, owned, streamed);
}

TileRange TileWalk::of(Phase &phase, const Index &batch, const Index &head, Int first) const {
  GpuCode &code = phase.code;
  if (!lists)
    return inRange(code, first);
  Index mask = (batches > 1 ? batch : Index()) * heads + (heads > 1 ? head : Index());
  Index number = mask * runs() + code.indexOf(first / owned, runs());
  Value *list = code.advance(phase.pointer(*lists), number * listLength());
  return {.count = {code, code.CreateLoad(code.getInt32Ty(), list)}, .list = list};
}

Value *TileWalk::isLive(Phase &phase, const Index &batch, const Index &head, Int firstOwn,
                        Int firstStreamed) const {
  GpuCode &code = phase.code;
  Emitter elements = phase.elements();
  auto wide = [&](Int number) { return code.CreateZExt(number, code.getInt64Ty()); };
  Int query = ownsKeys ? firstStreamed : firstOwn, key = ownsKeys ? firstOwn : firstStreamed;
  Int queriesEnd = (query + (ownsKeys ? streamed : owned)).atMost(problem.q.length);
  Int keysEnd = (key + (ownsKeys ? owned : streamed)).atMost(problem.k.length);
  // Keys meet all heads of their group.
  bool byHead = shapeOf(problem.live)[HeadAxis] > 1;
  int64_t group = ownsKeys && byHead ? problem.heads / problem.keyHeads : 1;
  return code.repeat(code.integer(group), {code.getFalse()},
                     [&](Int member, const Code::Values &found) -> Code::Values {
                       Value *own =
                           isAnyLive(code, elements, problem.live, batch,
                                     head * group + code.indexOf(member, group), wide(query),
                                     wide(queriesEnd), wide(key), wide(keysEnd));
                       return {code.CreateOr(found[0], own)};
                     })[0];
}

void TileWalk::skipDeadTiles(KernelBuilder &builder) {
  if (!problem.live)
    return;
  batches = shapeOf(problem.live)[BatchAxis];
  if (shapeOf(problem.live)[HeadAxis] > 1)
    heads = ownsKeys ? problem.keyHeads : problem.heads;
  int64_t count = batches * heads * runs();
  Memory memory = builder.allocate(4 * count * listLength());
  lists = memory;
  // A warp for each list, and a lane for each tile.
  builder.phase(count, WarpSize, [&](Phase &phase) {
    GpuCode &code = phase.code;
    auto [mask, run] = code.divide(phase.block, runs());
    auto [batch, head] = code.divide(mask, heads);
    Int first = code.narrow(run) * owned;
    TileRange range = inRange(code, first);
    Value *list = code.advance(phase.pointer(memory), phase.block * listLength());
    Int lowerLanes = Int(code, code.CreateShl(code.integer(1), phase.lane)) - 1;
    auto countOf = [&](Value *bits) {
      return Int(code, code.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits));
    };
    Code::Values listed =
        code.repeat((range.count + (WarpSize - 1)) / WarpSize, {code.integer(0)},
                    [&](Int round, const Code::Values &before) -> Code::Values {
                      Int step = round * WarpSize + phase.lane, done(code, before[0]);
                      Int tile = range.at(code, step.atMost(range.count - 1));
                      Value *found = isLive(phase, batch, head, first, tile * streamed);
                      found = code.both(found, step < range.count);
                      Value *finders = code.instruction("vote.sync.ballot.b32 $0, $1, -1;", found,
                                                        code.getInt32Ty())[0];
                      Int place = done + countOf(code.CreateAnd(finders, lowerLanes)) + 1;
                      code.when(found, [&] { code.CreateStore(tile, code.moved(list, place, 4)); });
                      return {done + countOf(finders)};
                    });
    code.when(phase.lane.equals(0), [&] { code.CreateStore(listed[0], list); });
  });
}

} // namespace nc::ptx
