#include "codegen/ptx/common/AttentionCaptures.h"

#include <bit>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

/// The lanes that hold one line of a fragment.
constexpr int64_t LineLanes = 4;
/// The copies of a gradient may take as many numbers for each query as a small head does.
constexpr int64_t CopiedPerQuery = 64;
constexpr int64_t Threads = 256;

CaptureGradients::CaptureGradients(const GradientProblem &problem, bool ownsKeys)
    : problem(problem) {
  AttentionGradOp op = problem.op;
  for (auto [which, capture] : llvm::enumerate(problem.function.learned)) {
    Sum sum{.which = which, .shape = shapeOf(op.getDcaptures()[which])};
    if (ownsKeys != (sum.shape[QueryAxis] == 1 && sum.shape[KeyAxis] > 1))
      continue;
    if (GatherOp lookup = problem.function.lookupOf(capture); lookup && sum.axes() == 0)
      if (std::optional<int64_t> offset = distanceOffset(lookup))
        sum.firstDistance = problem.k.length - 1 - problem.range.offset - *offset;
    sums.push_back(sum);
  }
}

/// Rows are an odd number of elements apart, so that neighbouring diagonals lie in other banks.
static int64_t rowBytes(int64_t streamed) { return 4 * (streamed + 1); }

int64_t CaptureGradients::sharedBytes(int64_t owned, int64_t streamed) const {
  bool byDistance =
      llvm::any_of(sums, [](const Sum &sum) { return sum.firstDistance.has_value(); });
  return byDistance ? roundUp(owned * rowBytes(streamed), 128) : 0;
}

int64_t CaptureGradients::start(KernelBuilder &builder, int64_t runs, int64_t threads) {
  auto copiesInBlock = [&](const Sum &sum) { return sum.firstDistance ? 1 : threads; };
  int64_t splits = runs;
  for (const Sum &sum : sums)
    if (sum.axes() == 0)
      splits = std::clamp<int64_t>(
          CopiedPerQuery * problem.q.length / (copiesInBlock(sum) * runOf(sum)), 1, splits);
  for (Sum &sum : sums) {
    if (sum.axes() < 2)
      sum.copies = sum.axes() == 1 ? LineLanes : splits * copiesInBlock(sum);
    int64_t count = problem.batches * problem.heads * runOf(sum) * sum.copies;
    sum.result = builder.placeFor(AttentionGradOp(problem.op).getDcaptures()[sum.which]);
    sum.parts = sum.axes() == 2 ? sum.result : builder.allocate(4 * count);
    builder.phase(ceilDiv(count, Threads), Threads, [&](Phase &phase) {
      phase.forGroups(count, 1, [&](const Index &element) {
        phase.code.store(phase.code.real(0), phase.pointer(sum.parts), element);
      });
    });
  }
  return splits;
}

/// What lies past the last query or key is 0, so it touches no memory.
static void addUnlessZero(Phase &phase, Memory to, const Index &index, Value *term) {
  GpuCode &code = phase.code;
  Value *base = phase.pointer(to);
  code.when(code.CreateFCmpUNE(term, code.real(0)), [&] {
    code.store(code.CreateFAdd(code.load(code.getFloatTy(), base, index), term), base, index);
  });
}

void CaptureGradients::add(Phase &phase, const Tile &tile, ArrayRef<LearnedTerms> terms) const {
  for (const Sum &sum : sums)
    if (sum.firstDistance)
      addDiagonals(phase, tile, sum, terms);
    else
      addElements(phase, tile, sum, terms);
}

void CaptureGradients::addElements(Phase &phase, const Tile &tile, const Sum &sum,
                                   ArrayRef<LearnedTerms> terms) const {
  GpuCode &code = phase.code;
  Index copy;
  if (sum.axes() == 1)
    copy = code.indexOf(phase.lane % LineLanes, LineLanes);
  else if (sum.axes() == 0)
    copy = tile.split * phase.threads + code.indexOf(phase.thread, phase.threads);
  // Terms that are known to meet are added in registers.
  std::map<Index, Value *> merged;
  for (const LearnedTerms &own : terms) {
    Value *&total = merged[own.score.indexIn(sum.shape, problem.function.learned[sum.which])];
    total = total ? code.CreateFAdd(total, own.terms[sum.which]) : own.terms[sum.which];
  }
  for (const auto &[index, total] : merged)
    addUnlessZero(phase, sum.parts, index * sum.copies + copy, total);
}

void CaptureGradients::addDiagonals(Phase &phase, const Tile &tile, const Sum &sum,
                                    ArrayRef<LearnedTerms> terms) const {
  GpuCode &code = phase.code;
  WarpProduct warp(phase);
  int64_t stride = rowBytes(tile.streamed), warpRows = tile.owned / (phase.threads / WarpSize);
  Int corner =
      tile.shared + (phase.warp * warpRows + warp.firstRow) * stride + warp.firstColumn * 4;
  for (const LearnedTerms &own : terms)
    code.storeShared(
        corner + (Fragment::rowOffset(own.row) * stride + Fragment::columnOffset(own.column) * 4),
        {own.terms[sum.which]});
  code.syncBlock();
  for (int64_t first = 0; first < tile.owned + tile.streamed - 1; first += phase.threads) {
    // Where the thread's diagonal meets the first column.
    Int top = phase.thread + (first - (tile.streamed - 1));
    Value *total = code.real(0);
    for (int64_t column = 0; column < tile.streamed; ++column) {
      Int row = top + column, inside = row.atLeast(0).atMost(tile.owned - 1);
      Value *term =
          code.loadShared(code.getFloatTy(), tile.shared + inside * stride + column * 4)[0];
      total = code.CreateFAdd(total, code.CreateSelect(row.equals(inside), term, code.real(0)));
    }
    Int distance = tile.firstOwn + top - tile.firstStreamed + (problem.k.length - 1);
    Index index = (tile.batch * problem.heads + tile.head) * distances() +
                  code.indexOf(distance, distances());
    addUnlessZero(phase, sum.parts, index * sum.copies + tile.split, total);
  }
  // The tile may be written again, and another thread may take over a distance.
  code.syncBlock();
}

void CaptureGradients::finish(KernelBuilder &builder) const {
  for (const Sum &sum : sums)
    if (sum.axes() < 2)
      sumCopies(builder, sum);
}

void CaptureGradients::sumCopies(KernelBuilder &builder, const Sum &sum) const {
  int64_t count = product(sum.shape);
  auto width = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(sum.copies, WarpSize)));
  builder.phase(ceilDiv(count * width, Threads), Threads, [&](Phase &phase) {
    GpuCode &code = phase.code;
    int64_t teams = Threads / width;
    // All lanes take part in the fold, so those past the end repeat the last element.
    Index team = phase.block * teams + code.indexOf(phase.thread / width, teams);
    Index element = code.clamp(team, count - 1);
    Value *begin = code.valueOf(element), *end = code.plus(begin, 1);
    if (sum.firstDistance) {
      // A lookup is clamped, so the ends of its row take all distances beyond them.
      int64_t length = sum.shape[RowAxis];
      auto [head, entry] = code.divide(element, length);
      auto distanceOf = [&](Value *at, int64_t edge, int64_t atEdge) {
        Value *own = code.most(code.plus(at, *sum.firstDistance), code.number(0));
        own = code.CreateSelect(code.CreateICmpEQ(at, code.number(edge)), code.number(atEdge),
                                code.least(own, code.number(distances())));
        return code.CreateAdd(code.valueOf(head * distances()), own);
      };
      begin = distanceOf(code.valueOf(entry), 0, 0);
      end = distanceOf(code.valueOf(entry + 1), length, distances());
    }
    Int member = phase.thread % width;
    Value *parts = phase.pointer(sum.parts);
    Value *first =
        code.CreateAdd(code.times(begin, sum.copies), code.CreateZExt(member, code.getInt64Ty()));
    Value *total = code.loop(first, code.times(end, sum.copies), width, {code.real(0)},
                             [&](Value *at, const Code::Values &old) -> Code::Values {
                               Value *part =
                                   code.load(code.getFloatTy(), code.advance(parts, at), 0);
                               return {code.CreateFAdd(old[0], part)};
                             })[0];
    total = code.foldLanes(total, width, [&](Value *a, Value *b) { return code.CreateFAdd(a, b); });
    Value *exists = code.CreateICmpSLT(code.valueOf(team), code.number(count));
    code.when(code.both(member.equals(0), exists),
              [&] { code.store(total, phase.pointer(sum.result), element); });
  });
}

} // namespace nc::ptx
