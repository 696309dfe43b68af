// The schedule of maps and reductions. Results that need a reduction along rows get a team for each
// row. Any others get a thread for each vector.
#include "codegen/ptx/common/Schedules.h"
#include "codegen/ptx/common/Team.h"
#include "dialect/analysis/Kernels.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::Value;

namespace nc::ptx {
namespace {

/// Fewer rows than this leave much of a GPU idle.
constexpr int64_t FewRows = 256;
/// A reduction of no more elements than this does not pay for a phase of its own.
constexpr int64_t SmallReduction = 16384;

/// A part of a concat, which is stored straight to its place: in runs that lie `stride` apart.
struct Part {
  mlir::Value value;
  Memory to;
  int64_t start, run, stride;
};

/// The values of one size. One thread computes the same element of all, so that they may overwrite
/// arguments.
struct SameSize {
  SmallVector<mlir::Value> roots;
  SmallVector<Store> stored;
  SmallVector<Part> parts;
  /// The inputs of partial sums, and where the sums go.
  SmallVector<Store> summed;
  SmallVector<ReduceOp> reductions;
  /// Into how many runs the elements fall, so that a run needs one element of each reduction along
  /// rows; 0 without such reductions.
  int64_t runs = 0;
};

class MapSchedule {
public:
  MapSchedule(KernelBuilder &builder, ArrayRef<Store> stores) : builder(builder) {
    bool alongside = sumsAlongside(builder.kernel);
    for (const Store &store : stores) {
      if (takeApart(store))
        continue;
      auto sum = store.value.getDefiningOp<PartialSumOp>();
      mlir::Value root = sum && alongside ? sum.getInput() : store.value;
      SameSize &group = groups[sizeOf(root)];
      group.roots.push_back(root);
      (root == store.value ? group.stored : group.summed)
          .push_back({root, store.to, store.onlyLargest});
      if (root != store.value) {
        summedRows = shapeOf(root)[0];
        rowsPerSum = sum.getBlock();
      }
    }
  }

  void build() {
    findRows();
    while (ReduceOp apart = findMisfit()) {
      Memory memory = builder.allocate(bytesOf(apart));
      buildMap(builder, Store{apart, memory});
      builder.remember(apart, memory);
      findRows();
    }
    Groups byTeams;
    Groups byThreads;
    for (auto &[size, group] : groups) {
      bool fits = rows > 0 && size % rows == 0 && size / rows <= longestRow;
      (group.runs > 0 || fits ? byTeams : byThreads).emplace_back(size, &group);
    }
    if (!byTeams.empty())
      buildByTeams(byTeams);
    if (!byThreads.empty())
      buildByThreads(byThreads);
  }

private:
  using Groups = SmallVector<std::pair<int64_t, const SameSize *>>;

  /// Parts that were rounded apart are tensors in their own right, with rows of their own. Walking
  /// the whole would compute every part for each element.
  bool takeApart(const Store &store) {
    auto concat = stripReshapes(store.value).getDefiningOp<ConcatOp>();
    // What a result overwrites must be read in the same walk.
    auto overwrites = [&](const auto &alias) { return alias.second == store.to.pointer; };
    if (!concat || !typeOf(concat).getElementType().isBF16() || store.onlyLargest ||
        llvm::any_of(builder.usage.aliases, overwrites))
      return false;
    auto runOfAxis = [&](mlir::Value value) {
      return product(shapeOf(value).drop_front(concat.getAxis()));
    };
    if (llvm::any_of(concat->getOperands(), [&](mlir::Value part) { return runOfAxis(part) % 4; }))
      return false;
    int64_t start = 0;
    for (mlir::Value part : concat->getOperands()) {
      SameSize &group = groups[sizeOf(part)];
      group.roots.push_back(part);
      group.parts.push_back({part, store.to, start, runOfAxis(part), runOfAxis(concat)});
      start += runOfAxis(part);
    }
    return true;
  }

  static void storeAll(Phase &phase, Emitter &elements, const SameSize &group,
                       ArrayRef<Index> indices) {
    Code::Values values;
    for (const Part &part : group.parts)
      for (const Index &index : indices)
        values.push_back(elements.get(part.value, index));
    phase.storeAll(elements, group.stored, indices);
    auto *next = values.begin();
    for (const Part &part : group.parts)
      for (const Index &index : indices) {
        auto [run, inRun] = phase.code.divide(index, part.run);
        phase.code.store(*next++, phase.pointer(part.to), run * part.stride + inRun + part.start);
      }
  }

  SmallVector<ReduceOp> reductionsUnder(ArrayRef<mlir::Value> roots) const {
    SmallVector<ReduceOp> found;
    llvm::SmallSetVector<mlir::Value, 16> reached(roots.begin(), roots.end());
    for (unsigned next = 0; next < reached.size(); ++next) {
      mlir::Operation *op = reached[next].getDefiningOp();
      if (!op || builder.known.contains(reached[next]))
        continue;
      if (auto reduction = llvm::dyn_cast<ReduceOp>(op))
        found.push_back(reduction);
      reached.insert(op->operand_begin(), op->operand_end());
    }
    return found;
  }

  static int64_t runOf(ReduceOp op) { return sizeOf(op.getInput()) / sizeOf(op); }

  /// As many rows as leave every reduction that a team can share whole.
  void findRows() {
    rows = longestRow = 0;
    longest = nullptr;
    for (auto &[size, group] : groups) {
      group.reductions = reductionsUnder(group.roots);
      group.runs = 0;
      for (ReduceOp op : group.reductions) {
        if (!reducesTrailing(op) || runOf(op) == 1 || size % sizeOf(op) != 0)
          continue;
        group.runs = std::lcm(std::max<int64_t>(group.runs, 1), sizeOf(op));
        rows = std::gcd(rows, sizeOf(op));
        if (!longest || runOf(op) > runOf(longest))
          longest = op;
      }
    }
    if (!longest)
      return;
    rows = summedRows > 0 ? summedRows : rows;
    longestRow = std::max(sizeOf(longest.getInput()), groups.begin()->first) / rows;
    for (auto &[size, group] : groups)
      if (group.runs > 0)
        longestRow = std::max(longestRow, size / rows);
  }

  /// A large reduction that these rows would repeat, or leave to a few threads.
  ReduceOp findMisfit() const {
    for (const auto &[size, group] : groups) {
      for (ReduceOp op : group.reductions) {
        bool alone = groups.size() == 1 && group.roots.size() == 1 && group.roots[0] == op;
        bool repeats = sizeOf(op) < (reducesTrailing(op) ? rows : size);
        bool starves = rows > 0 ? rows < FewRows && sizeOf(op) > rows : sizeOf(op) > 16 * size;
        if (!alone && sizeOf(op.getInput()) > SmallReduction && (repeats || starves))
          return op;
      }
    }
    return nullptr;
  }

  /// Runs over the rows of one partial sum, or over the one row where nothing is summed.
  Code::Values forRows(GpuCode &code, const Index &task, int64_t count, const Code::Values &initial,
                       llvm::function_ref<Code::Values(const Index &, const Code::Values &)> body) {
    if (summedRows == 0)
      return body(task, initial);
    Value *begin = code.valueOf(task * rowsPerSum);
    Value *length = code.number(rowsPerSum);
    if (count % rowsPerSum != 0)
      length = code.least(length, code.CreateSub(code.number(count), begin));
    return code.loop(code.number(0), length, 1, initial,
                     [&](Value *row, const Code::Values &carried) {
                       return body(code.atom(code.CreateAdd(begin, row), count - 1), carried);
                     });
  }

  /// How many of `sums` neighbouring sums one thread takes.
  int64_t decideLanes(int64_t sums, int64_t vector) {
    return builder.choices.number(builder.numbered("lanes"), Domain::oneOf({1, vector}), [&] {
      bool few = sums < SmallReduction;
      builder.choices.because(llvm::Twine(sums) +
                              (few ? " sums are too few to fill the GPU in vectors"
                                   : " sums are enough to take in vectors"));
      return few ? 1 : vector;
    });
  }

  void buildByThreads(const Groups &own) {
    auto lengthOf = [&](int64_t size) { return summedRows > 0 ? size / summedRows : size; };
    int64_t tasks = summedRows > 0 ? ceilDiv(summedRows, rowsPerSum) : 1;
    SmallVector<Spread> spreads;
    int64_t most = 0;
    for (auto [size, group] : own) {
      Spread &spread = spreads.emplace_back(group->roots, lengthOf(size));
      if (!group->reductions.empty() && spread.lanes > 1)
        spread.lanes = decideLanes(size, spread.lanes);
      most = std::max(most, tasks * lengthOf(size) / spread.lanes);
    }
    int64_t threads = builder.decideThreads(most, std::min<int64_t>(256, roundUp(most, WarpSize)));
    builder.phase(ceilDiv(most, threads), threads, [&](Phase &phase) {
      for (auto [entry, spread] : llvm::zip(own, spreads)) {
        int64_t length = lengthOf(entry.first);
        phase.forGroups(tasks * length / spread.lanes, 1, [&](const Index &unit) {
          Index lane = spread.lanes > 1 ? phase.code.lane(spread.lanes) : Index();
          buildColumn(phase, *entry.second, unit * spread.lanes + lane, length);
        });
      }
    });
  }

  /// `slot` is a position in a partial sum, or else in the results.
  void buildColumn(Phase &phase, const SameSize &group, const Index &slot, int64_t length) {
    GpuCode &code = phase.code;
    Emitter elements = phase.elements();
    auto [task, column] = code.divide(slot, length);
    auto fit = [&](Value *value) { return slot.varies() ? code.widen(value) : value; };
    Code::Values sums =
        forRows(code, task, summedRows, Code::Values(group.summed.size(), fit(code.real(0))),
                [&](const Index &row, Code::Values totals) {
                  Index index = row * length + column;
                  for (auto [total, sum] : llvm::zip(totals, group.summed))
                    total = code.CreateFAdd(total, fit(elements.get(sum.value, index)));
                  storeAll(phase, elements, group, index);
                  return totals;
                });
    for (auto [total, sum] : llvm::zip(sums, group.summed))
      code.store(total, phase.pointer(sum.to), slot);
  }

  int64_t bestWidth(const Groups &own, int64_t tasks) {
    auto isWhole = [&](mlir::Value value) { return sizeOf(value) >= sizeOf(longest.getInput()); };
    int64_t tensors =
        llvm::count_if(builder.kernel.getArguments(), isWhole) +
        llvm::count_if(builder.kernel.front().getTerminator()->getOperands(), isWhole);
    int64_t width = Spread(longest.getInput(), runOf(longest)).widthFor(tasks, tensors);
    for (auto [size, group] : own)
      width = std::max(width, Spread(group->roots, size / runsOf(*group)).widthFor(tasks));
    return width;
  }

  void buildByTeams(const Groups &own) {
    int64_t tasks = ceilDiv(rows, rowsPerSum);
    int64_t width = Team::decideWidth(builder, builder.numbered("team_width"), rows, longestRow,
                                      [&] { return bestWidth(own, tasks); });
    int64_t usual = std::min(Team::threadsFor(width), roundUp(tasks * width, WarpSize));
    int64_t threads = builder.decideThreads(tasks * width, usual);
    builder.require(width <= WarpSize || threads == width,
                    "a team wider than a warp is the whole block, so threads must be " +
                        llvm::Twine(width) + ", but is " + llvm::Twine(threads));
    builder.phase(ceilDiv(tasks * width, threads), threads, [&](Phase &phase) {
      Team team(phase, width);
      phase.forGroups(tasks, width, [&](const Index &task) {
        Emitter elements = phase.elements(&team);
        forRows(phase.code, task, rows, {}, [&](const Index &row, const Code::Values &) {
          for (auto [size, group] : own)
            buildRow(phase, team, elements, *group, task, row, size / rows);
          return Code::Values();
        });
      });
    });
  }

  int64_t runsOf(const SameSize &group) const {
    return std::lcm(std::max<int64_t>(group.runs, 1), rows);
  }

  void buildRow(Phase &phase, Team &team, Emitter &elements, const SameSize &group,
                const Index &task, const Index &row, int64_t length) {
    GpuCode &code = phase.code;
    int64_t runs = runsOf(group) / rows;
    int64_t run = length / runs;
    code.forEach(runs, [&](const Index &which) {
      team.forElements(Spread(group.roots, run), [&](ArrayRef<Index> positions, bool looped) {
        SmallVector<Index> indices;
        for (const Index &position : positions) {
          Index column = which * run + position;
          indices.push_back(row * length + column);
          for (const Store &sum : group.summed)
            addToSum(phase, elements.get(sum.value, indices.back()), sum.to, task, row,
                     task * length + column, looped || runs > 1);
        }
        storeAll(phase, elements, group, indices);
      });
    });
  }

  /// The sum stays in a register unless this code serves several of them.
  void addToSum(Phase &phase, Value *term, Memory to, const Index &task, const Index &row,
                const Index &slot, bool inMemory) const {
    GpuCode &code = phase.code;
    term = slot.varies() ? code.widen(term) : term;
    Value *sums = phase.pointer(to);
    Value *zero = Maths::like(term, 0);
    Value *first = code.valueOf(task * rowsPerSum);
    if (inMemory) {
      Value *before = code.changeIf(code.CreateICmpNE(code.valueOf(row), first), {zero}, [&] {
        return Code::Values{code.load(code.getFloatTy(), sums, slot)};
      })[0];
      code.store(code.CreateFAdd(before, term), sums, slot);
      return;
    }
    Value *variable = code.variable(term->getType());
    {
      Code::At at(code, code.top());
      code.CreateStore(zero, variable);
    }
    Value *total = code.CreateFAdd(code.CreateLoad(term->getType(), variable), term);
    code.CreateStore(total, variable);
    Value *last = code.least(code.plus(first, rowsPerSum - 1), code.number(rows - 1));
    code.when(code.CreateICmpEQ(code.valueOf(row), last), [&] { code.store(total, sums, slot); });
  }

  KernelBuilder &builder;
  std::map<int64_t, SameSize> groups;
  /// The rows of the partial sums' inputs; 0 without such sums.
  int64_t summedRows = 0;
  int64_t rowsPerSum = 1;
  /// The rows that teams take; 0 without reductions along rows.
  int64_t rows = 0;
  int64_t longestRow = 0;
  ReduceOp longest;
};

} // namespace

void buildMap(KernelBuilder &builder, ArrayRef<Store> stores) {
  MapSchedule(builder, stores).build();
}

} // namespace nc::ptx
