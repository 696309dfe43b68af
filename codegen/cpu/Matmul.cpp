#include "codegen/cpu/Matmul.h"

#include "dialect/analysis/Kernels.h"

using llvm::Value;

namespace nc::cpu {

int64_t BlockSearch::tasksOf(BlockSize block) const {
  return batches * ceilDiv(whole.rows, block.rows) * ceilDiv(whole.columns, block.columns);
}

BlockSize BlockSearch::fastest(llvm::ArrayRef<BlockSize> blocks, int64_t threads) const {
  return *std::ranges::min_element(blocks, {}, [&](BlockSize block) {
    return cost(block) * static_cast<double>(ceilDiv(tasksOf(block), threads));
  });
}

BlockSize BlockSearch::decide(const Site &site, Choices &choices) const {
  BlockSize chosen;
  chosen.rows = choices.number("block_rows", blocksOf(whole.rows, step.rows),
                               [&] { return fastest(candidates(), site.threads).rows; });
  chosen.columns = choices.number("block_columns", blocksOf(whole.columns, step.columns), [&] {
    std::vector<BlockSize> blocks = candidates();
    for (BlockSize &block : blocks)
      block.rows = chosen.rows;
    BlockSize best = fastest(blocks, site.threads);
    return picked(choices, best.columns,
                  "of the blocks that fit L2, {0} x {1} should finish the {2} x {3} result "
                  "soonest, in {4} on {5}",
                  std::min(best.rows, whole.rows), std::min(best.columns, whole.columns),
                  whole.rows, whole.columns, counted(tasksOf(best), "task"),
                  counted(site.threads, "thread"));
  });
  return chosen;
}

void finishProduct(Phase &phase, MatmulOp op, const Index &batch, Span lines, Span across,
                   Value *sums, int64_t stride) {
  Code &code = phase.code;
  int64_t columns = shapeOf(op).back();
  int64_t rows = rowsPerBatch(op);
  Value *corner = code.CreateAdd(code.times(lines.begin, stride), across.begin);
  Index row;
  auto place = [&](const Index &index) {
    return row * stride + code.divide(index, columns).second;
  };
  Emitter elements = phase.elements({{op, {code.advance(sums, code.CreateNeg(corner)), place}}});
  auto all = llvm::to_vector(llvm::seq<unsigned>(phase.results.size()));
  code.forRange(lines.begin, lines.end, rows, [&](const Index &current) {
    row = current;
    code.forVectors(across.begin, across.end, columns, [&](const Index &column) {
      phase.storeResults(elements, all, (batch * rows + row) * columns + column);
    });
  });
}

Generator scheduleMatmul(const Site &site, MatmulOp op, Choices &choices) {
  constexpr llvm::StringRef Dense = "matmul", Sparse = "sparse_matmul", Gram = "gram";
  // No other kind sums in an order that is the same for any number of rows.
  if (isStreamed(site.target, op)) {
    choices.kind("streamed_matmul");
    return scheduleStreamedMatmul(site, op, choices);
  }
  llvm::SmallVector<llvm::StringRef> kinds{Dense};
  if (op.getSparse() && !readsPairs(site.target, op.getReads()))
    kinds.push_back(Sparse);
  if (canBeGram(site.target, op))
    kinds.push_back(Gram);
  llvm::StringRef kind = choices.kind(kinds, [&] {
    if (llvm::is_contained(kinds, Sparse))
      return picked(choices, Sparse, "{0} is marked sparse, so its zeros are skipped",
                    stringifyMatmulSide(*op.getSparse()));
    return llvm::is_contained(kinds, Gram) && gramPays(site, op, choices) ? Gram : Dense;
  });
  if (kind == Sparse)
    return scheduleSparseMatmul(site, op, choices);
  return kind == Gram ? scheduleGram(site, op, choices) : scheduleDenseMatmul(site, op, choices);
}

} // namespace nc::cpu
