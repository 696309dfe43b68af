#include "codegen/ptx/common/Team.h"

#include "codegen/emit/Accumulator.h"
#include "dialect/analysis/Kernels.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>

using llvm::ArrayRef;
using llvm::Value;

namespace nc::ptx {

/// The most units that a thread holds without a loop, and those that it takes on each trip of one.
constexpr int64_t MostUnrolled = 6;
constexpr int64_t PerTrip = 4;

Spread::Spread(ArrayRef<mlir::Value> roots, int64_t extent) {
  Emitter::Walk walk = Emitter::walkOf(roots);
  bool vectors = extent % 4 == 0 && (walk.periods.empty() || walk.periods.front() % 4 == 0);
  for (auto [length, position] : walk.seams) {
    vectors &= position % 4 == 0;
    if (length == extent && 2 * position == extent)
      parts = 2;
  }
  lanes = vectors ? 4 : 1;
  units = extent / lanes / parts;
}

int64_t Spread::widthFor(int64_t rows, int64_t tensors) const {
  int64_t held = tensors > 6 ? MostUnrolled / 2 : MostUnrolled;
  auto powerFor = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
  };
  if (units * parts <= WarpSize * held)
    return std::min(powerFor(units), WarpSize);
  // Wide blocks leave a thread few registers. They are for rows that cannot fill the GPU, or so
  // long that those in progress would not stay in the cache.
  bool wide = rows < 256 || units * parts >= 4096;
  return std::min<int64_t>(powerFor(ceilDiv(units * parts, held)), wide ? 512 : 256);
}

int64_t Team::decideWidth(KernelBuilder &builder, llvm::StringRef key, int64_t rows, int64_t length,
                          llvm::function_ref<int64_t()> pick) {
  Domain widths = Domain::oneOf({1, 2, 4, 8, 16, 32, 64, 128, 256, 512, MostThreads});
  return builder.choices.number(key, widths, [&] {
    int64_t width = pick();
    builder.choices.because(llvm::formatv("on {0} rows of {1}, teams of {2} leave a thread {3} "
                                          "elements of a row",
                                          rows, length, width, ceilDiv(length, width)));
    return width;
  });
}

Team::Team(Phase &phase, int64_t width) : width(width), phase(phase), code(phase.code) {
  member = phase.thread % width;
  memberIndex = code.indexOf(member, width);
  if (width < WarpSize)
    mask = code.CreateShl(code.integer((1 << width) - 1), phase.lane / width * width);
}

void Team::forElements(const Spread &spread, Body body) {
  auto run = [&](const Index &firstStep, int64_t steps, const Index &own, bool looped) {
    llvm::SmallVector<Index> positions;
    Index lane = spread.lanes > 1 ? code.lane(spread.lanes) : Index();
    for (int64_t step = 0; step < steps; ++step)
      for (int64_t part = 0; part < spread.parts; ++part)
        positions.push_back(
            ((firstStep + step) * width + own + part * spread.units) * spread.lanes + lane);
    if (steps > 0)
      body(positions, looped);
  };
  int64_t steps = spread.units / width;
  int64_t trips = steps * spread.parts > MostUnrolled ? steps / PerTrip : 0;
  code.forEach(trips, [&](const Index &trip) { run(trip * PerTrip, PerTrip, memberIndex, true); });
  run(trips * PerTrip, steps - trips * PerTrip, memberIndex, false);
  Scope *outer = code.here();
  if (int64_t rest = spread.units % width)
    code.when(member < rest, [&] {
      llvm::SaveAndRestore inside(divergentDepth, std::min(divergentDepth, code.here()->depth));
      run(steps, 1, code.indexOf(member, rest), false);
      // One position is a constant, so all members load it, and only then may it be overwritten.
      Code::At at(code, outer);
      if (rest == 1 && width > WarpSize)
        code.syncBlock();
      else if (rest == 1)
        code.instruction("bar.warp.sync $0;", mask ? mask : code.integer(-1));
    });
}

Value *Team::fold(const Spread &spread, Reduction kind, llvm::Type *type,
                  llvm::function_ref<Value *(const Index &)> term) {
  // This code goes before any branch that is open further in.
  llvm::SaveAndRestore outside(divergentDepth, INT_MAX);
  Accumulator total(code, kind, type, ceilDiv(spread.units, width) * spread.parts);
  auto merge = [&](Value *a, Value *b) { return total.merge(a, b); };
  forElements(spread, [&](ArrayRef<Index> positions, bool) {
    for (const Index &position : positions) {
      Value *own = term(position);
      if (position.varies()) {
        auto lane = [&, all = code.widen(own)](uint64_t i) {
          return code.CreateExtractElement(all, i);
        };
        Value *low = merge(lane(0), lane(1));
        own = merge(low, merge(lane(2), lane(3)));
      }
      total.add(own);
    }
  });
  Value *result = code.foldLanes(total.total(), std::min(width, WarpSize), merge, mask);
  if (width <= WarpSize)
    return result;
  int64_t warps = width / WarpSize;
  Int slots = phase.shared(4 * warps);
  code.when(phase.lane.equals(0), [&] { code.storeShared(slots + phase.warp * 4, result); });
  code.syncBlock();
  result = code.loadShared(type, slots + phase.lane % warps * 4)[0];
  // In a loop, the next trip must not overwrite a slot that a warp has yet to read.
  code.syncBlock();
  return code.foldLanes(result, warps, merge);
}

bool Team::agreesOn(const Index &index) const {
  if (index.varies() || code.here()->depth >= divergentDepth)
    return false;
  llvm::SmallSetVector<const Value *, 16> sources;
  for (Index::Term term : index.terms)
    sources.insert(term.atom->value);
  for (unsigned next = 0; next < sources.size(); ++next) {
    // A variable may hold anything.
    if (sources[next] == static_cast<Value *>(member) || llvm::isa<llvm::AllocaInst>(sources[next]))
      return false;
    if (const auto *instruction = llvm::dyn_cast<llvm::Instruction>(sources[next]))
      sources.insert(instruction->value_op_begin(), instruction->value_op_end());
  }
  return true;
}

Value *Team::reduce(Emitter &elements, ReduceOp op, const Index &index) {
  if (!reducesTrailing(op) || !agreesOn(index))
    return nullptr;
  mlir::Value input = op.getInput();
  int64_t run = sizeOf(input) / sizeOf(op);
  return fold(Spread(input, run), op.getKind(), Maths(code).elementType(op),
              [&](const Index &position) { return elements.get(input, index * run + position); });
}

} // namespace nc::ptx
