#include "codegen/ptx/common/AttentionScores.h"

namespace nc::ptx {

FragmentScores::FragmentScores(Phase &phase, const AttentionProblem &problem, bool ownsKeys,
                               const Index &batch, Int firstOwn, int64_t lines)
    : code(phase.code), warp(phase), problem(problem), ownsKeys(ownsKeys),
      elements(phase.elements()), batch(batch) {
  int64_t length = (ownsKeys ? problem.k : problem.q).length;
  for (int64_t row = 0; !problem.function.captures.empty() && row < lines / 8; ++row) {
    Int line = firstOwn + warp.firstRow + Fragment::rowOffset(row);
    rows.push_back(code.indexOf(line.atMost(length - 1), length));
  }
}

void FragmentScores::enter(const Fragment &dots, const Index &queryHead, Int firstStreamed) {
  if (rows.empty())
    return;
  head = queryHead;
  columns.clear();
  int64_t length = (ownsKeys ? problem.q : problem.k).length;
  Int first = firstStreamed + warp.firstColumn;
  // In whole tiles, all of a thread's loads from one capture share an address register.
  bool whole = length % (4 * dots.ownColumns) == 0;
  Index start =
      whole ? code.indexOf(first, length - Fragment::columnOffset(dots.ownColumns - 1)) : Index();
  for (int64_t column = 0; column < dots.ownColumns; ++column) {
    int64_t offset = Fragment::columnOffset(column);
    columns.push_back(whole ? start + offset
                            : code.indexOf((first + offset).atMost(length - 1), length));
  }
}

Score FragmentScores::at(llvm::Value *dot, Int headNumber, Int query, Int key, int64_t row,
                         int64_t column) {
  if (problem.scale)
    return {{dot}, std::nullopt};
  ScorePlace place{.batch = batch,
                   .head = head,
                   .arguments = {dot, headNumber, query + problem.range.offset, key}};
  if (!rows.empty()) {
    place.query = ownsKeys ? columns[column] : rows[row];
    place.key = ownsKeys ? rows[row] : columns[column];
  }
  Score score;
  const ScoreCode &values =
      score.code.emplace(code, elements, problem.function, problem.bounds, place);
  for (mlir::Value value : problem.function.yielded())
    score.yielded.push_back(values[value]);
  return score;
}

} // namespace nc::ptx
