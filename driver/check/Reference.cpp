#include "driver/check/Reference.h"

using namespace mlir;

namespace nc {

/// The least and the most that a tolerance can be, as shares of an element's size.
constexpr double F32Share = 1e-5, F32Ceiling = 1e-3, NarrowCeiling = 0x1p-4;
/// Below this, f32 has lost digits or flushes to zero.
constexpr double Negligible = 1e-30;
constexpr double SpreadFactor = 3;
constexpr uint64_t MaxNoisyRuns = 16;

bool isRight(ArrayRef<Verdict> verdicts) {
  return llvm::none_of(verdicts, [](const Verdict &verdict) { return verdict.wrong; });
}

static int64_t countNans(const std::vector<Elements> &tensors) {
  int64_t count = 0;
  for (const Elements &tensor : tensors)
    count += llvm::count_if(tensor, [](double x) { return std::isnan(x); });
  return count;
}

static bool roundsToNarrowTypes(Operation *root, bool countsReads) {
  auto isNarrow = [](Type type) {
    auto real = dyn_cast<FloatType>(cast<ShapedType>(type).getElementType());
    return real && !real.isF32();
  };
  auto visit = [&](Operation *op) {
    auto reads = op->getAttrOfType<PrecisionAttr>("reads");
    auto callee = op->getAttrOfType<FlatSymbolRefAttr>(isa<LaunchOp>(op) ? "kernel" : "callee");
    bool rounds = (countsReads && reads && reads.getValue() != Precision::F32) ||
                  llvm::any_of(op->getResultTypes(), isNarrow) ||
                  (callee && roundsToNarrowTypes(SymbolTable::lookupNearestSymbolFrom(op, callee),
                                                 countsReads));
    return rounds ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

Oracle::Oracle(func::FuncOp entry, func::FuncOp derived, uint64_t seed, Rounding rounding)
    : entry(entry), derived(derived), seed(seed), rounding(rounding),
      isNarrow(rounding.allReadBf16 || roundsToNarrowTypes(entry, !rounding.ignoresBf16)),
      positive(entry.getNumArguments()) {}

Reference Oracle::at(const Draw &draw) {
  Reference reference(*this, draw);
  if (int64_t nans = countNans(reference.results); nans && draw.scale == 1 && positive.none())
    choosePositive(draw, nans);
  else
    return reference;
  return positive.none() ? std::move(reference) : Reference(*this, draw);
}

/// NaNs would agree and prove nothing. Most come from the root or the log of a negative input.
void Oracle::choosePositive(const Draw &draw, int64_t nans) {
  auto count = [&] { return countNans(Reference(*this, draw).results); };
  positive.set();
  int64_t fewest = count();
  if (fewest >= nans) {
    positive.reset();
    return;
  }
  // Each trial is a whole run, which a model's many parameters are not worth.
  constexpr unsigned MaxTrials = 16;
  for (unsigned i = 0; i < positive.size() && positive.size() <= MaxTrials; ++i) {
    positive.reset(i);
    if (positive.none() || count() > fewest)
      positive.set(i);
  }
}

/// A median, which a sparse gradient's zeros cannot sway, nor the huge values of a mask if they are
/// at least `masked`.
static double typicalSize(const Elements &tensor, double masked) {
  Elements sizes;
  for (size_t i = 0, stride = (tensor.size() / 1024) | 1; i < tensor.size(); i += stride)
    if (std::isnormal(static_cast<float>(tensor[i])))
      sizes.push_back(std::abs(tensor[i]));
  llvm::sort(sizes);
  if (!sizes.empty() && sizes.front() < masked)
    sizes.erase(llvm::lower_bound(sizes, masked), sizes.end());
  return Negligible + (sizes.empty() ? 0 : sizes[(sizes.size() - 1) / 2]);
}

Reference::Reference(Oracle &oracle, const Draw &draw)
    : arguments(randomArguments(oracle.entry, oracle.seed, draw, oracle.positive)), oracle(oracle),
      isOrdinary(draw.isOrdinary) {
  results = oracle.interpreter.run(oracle.entry, arguments,
                                   {.roundsBf16 = !oracle.rounding.ignoresBf16}, &gradientCalls);
  for (auto [type, result] : llvm::zip(oracle.entry.getResultTypes(), results))
    leeways.push_back({.isReal = cast<ShapedType>(type).getElementType().isF32(),
                       .typical = typicalSize(result, draw.scale <= 1 ? 9e3 : INFINITY)});
}

/// Zero between equal infinities and between NaNs, and infinite between either and anything else.
static double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : INFINITY;
}

/// The nearest that f32 comes to the range of `x`.
static double withOverflow(double x) {
  auto rounded = static_cast<float>(x);
  return std::isinf(rounded) ? rounded : x;
}

void Reference::addMoves(const std::vector<Elements> &noiseless,
                         const std::vector<Elements> &noisy) {
  for (auto [leeway, exact, other] : llvm::zip(leeways, noiseless, noisy)) {
    leeway.moved.resize(exact.size());
    for (size_t i = 0; i < exact.size(); ++i) {
      double move = distance(other[i], withOverflow(exact[i]));
      leeway.moved[i] = std::max(leeway.moved[i], move);
      leeway.overflows |= std::isinf(move);
      if (move > 0 && std::isfinite(move))
        leeway.spread =
            std::max(leeway.spread, move - F32Share * leeway.sizeAt(exact[i]) / SpreadFactor);
    }
  }
}

/// Returns false once there is no more to add.
bool Reference::addNoise() {
  if (noisyRuns > MaxNoisyRuns)
    return false;
  const Rounding &rounding = oracle.rounding;
  InterpreterOptions plain{.roundsBf16 = !rounding.ignoresBf16}, noisy = plain;
  noisy.noiseSeed = ++noisyRuns;
  noisy.noiseOfBf16 = rounding.allReadBf16;
  noisy.noiseOfStorage = rounding.storesBf16;
  auto run = [&](func::FuncOp function, const InterpreterOptions &options) {
    return oracle.interpreter.run(function, arguments, options);
  };
  if (noisyRuns > MaxNoisyRuns) {
    // Whatever the noise missed, the entry as it was written is right in f32.
    plain.roundsF32 = true;
    addMoves(results, run(oracle.entry, plain));
  } else if (oracle.derived && !gradientCalls.empty() && noisyRuns % 4 >= 2) {
    // A composite's rule may round where the gradient of its primitives cancels exactly, as
    // softmax's does along a shift. Only the noise counts, so wrong numbers here excuse nothing.
    if (derivedResults.empty())
      derivedResults = run(oracle.derived, plain);
    addMoves(derivedResults, run(oracle.derived, noisy));
  } else {
    addMoves(results, run(oracle.entry, noisy));
  }
  return true;
}

Verdict Reference::judge(size_t index, const Elements &actual) const {
  const Leeway &leeway = leeways[index];
  const Elements &exact = results[index];
  bool hasFinite = llvm::any_of(exact, [](double x) { return std::isfinite(x); });
  double largest = 0;
  for (double x : exact)
    if (std::isfinite(x))
      largest = std::max(largest, std::abs(x));
  // A few runs miss some of the elements that may move far. That matters where the noise is no
  // larger than the rounding, as with bf16; where a tensor is nothing but rounding errors; and at
  // the edge of f32's range. There the other elements of the tensor speak for each.
  bool sharesNoise = oracle.isNarrow || leeway.spread > largest * (isOrdinary ? 1e2 : F32Ceiling);
  // Large scores turn a softmax into a choice, whose gradient is huge at the rare ties.
  bool isChaotic = oracle.isNarrow && !isOrdinary && SpreadFactor * leeway.spread > leeway.typical;
  Verdict verdict{.size = std::ssize(actual)};
  double worstUse = -1;
  for (size_t i = 0; i < actual.size(); ++i) {
    double expected = withOverflow(exact[i]), error = distance(actual[i], expected);
    double moved = leeway.moved.empty() ? 0 : leeway.moved[i], tolerance = 0;
    bool mayOverflow = oracle.isNarrow ? leeway.overflows : std::isinf(moved);
    if (!std::isfinite(expected)) {
      // Far from 1 even f64 overflows, and the order of the ops decides what comes of that.
      bool isFree = !isOrdinary && (!std::isfinite(exact[i]) || std::isnan(actual[i]));
      if (error == 0 ? !std::isinf(exact[i]) || !hasFinite : isFree || mayOverflow) {
        ++verdict.undefined;
        continue;
      }
    } else {
      double size = leeway.sizeAt(expected), least = F32Share * size;
      tolerance = std::min(least + SpreadFactor * leeway.spread,
                           size * (oracle.isNarrow ? NarrowCeiling : F32Ceiling));
      if (sharesNoise)
        moved = std::max(moved, leeway.spread);
      if (error > tolerance &&
          (std::isinf(error) ? mayOverflow : isChaotic || error <= least + SpreadFactor * moved)) {
        ++verdict.illConditioned;
        continue;
      }
    }
    double use = error == 0 ? 0 : error / tolerance;
    verdict.wrong += use > 1;
    if (use > worstUse) {
      worstUse = use;
      verdict.worst = static_cast<int64_t>(i);
      verdict.expected = exact[i];
      verdict.actual = actual[i];
      verdict.error = error;
      verdict.tolerance = tolerance;
    }
  }
  return verdict;
}

std::vector<Verdict> Reference::judge(const std::vector<Elements> &actual) {
  std::vector<Verdict> verdicts;
  do {
    verdicts.clear();
    for (size_t i = 0; i < actual.size(); ++i)
      verdicts.push_back(judge(i, actual[i]));
  } while (!isRight(verdicts) && addNoise());
  return verdicts;
}

} // namespace nc
