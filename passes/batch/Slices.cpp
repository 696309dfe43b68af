#include "passes/batch/Slices.h"

using namespace mlir;

namespace nc {

static SmallVector<Value> buildLoop(Build &build, Slicing slicing, ValueRange inputs,
                                    TypeRange totals, SliceBody body) {
  int64_t trips = slicing.rows / slicing.sliceRows;
  auto block = std::make_unique<Block>();
  for (Value input : inputs) {
    Shape shape(shapeOf(input));
    shape[0] /= trips;
    block->addArgument(typeOf(input).clone(shape), build.loc);
  }
  for (Type total : totals)
    block->addArgument(total, build.loc);

  SmallVector<Type> types(totals);
  {
    OpBuilder::InsertionGuard guard(build.builder);
    build.builder.setInsertionPointToEnd(block.get());
    SmallVector<Value> yielded =
        body(build, slicing.sliceRows, block->getArguments().take_front(inputs.size()),
             block->getArguments().drop_front(inputs.size()));
    build.op<YieldOp>(yielded);
    for (Value joined : llvm::drop_begin(yielded, totals.size())) {
      Shape shape(shapeOf(joined));
      shape[0] *= trips;
      types.push_back(typeOf(joined).clone(shape));
    }
  }
  auto loop = build.op<LoopOp>(types, inputs, trips, std::min(slicing.teams, trips), totals.size());
  loop.getBody().push_back(block.release());
  return loop.getResults();
}

SmallVector<Value> buildSlices(Build &build, Slicing slicing, ValueRange inputs, TypeRange totals,
                               SliceBody body) {
  int64_t rest = slicing.rows % slicing.sliceRows;
  if (rest == 0 && slicing.lastApart)
    rest = slicing.sliceRows;
  int64_t whole = slicing.rows - rest;
  auto part = [&](int64_t first, int64_t count) {
    return llvm::map_to_vector(inputs, [&](Value input) {
      int64_t run = shapeOf(input)[0] / slicing.rows;
      return build.slice(input, 0, first * run, count * run);
    });
  };
  SmallVector<Value> results =
      buildLoop(build, {whole, slicing.sliceRows, slicing.teams}, part(0, whole), totals, body);
  if (rest == 0)
    return results;
  SmallVector<Value> last =
      body(build, rest, part(whole, rest), ArrayRef(results).take_front(totals.size()));
  for (size_t index = totals.size(); index < last.size(); ++index)
    last[index] = build.concat({results[index], last[index]}, 0);
  return last;
}

} // namespace nc
