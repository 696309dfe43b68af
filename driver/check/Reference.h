// What an entry should give, and how far from it a correct compile may be.
#pragma once

#include "driver/check/Gradients.h"
#include "driver/check/Inputs.h"

namespace nc {

/// How one result compares with the reference. Each element is right, wrong or untested.
struct Verdict {
  int64_t size = 0;
  int64_t wrong = 0;
  /// Untested, since the reference is NaN or beyond f32.
  int64_t undefined = 0;
  /// Untested, since rounding may move them further than any tolerance allows.
  int64_t illConditioned = 0;
  /// The tested element that uses up the most of its tolerance.
  int64_t worst = 0;
  double expected = 0, actual = 0, error = 0, tolerance = 0;

  int64_t untested() const { return undefined + illConditioned; }
};

bool isRight(llvm::ArrayRef<Verdict> verdicts);

/// Where the code under test rounds to bf16.
struct Rounding {
  /// Nowhere, even if a matmul says `reads bf16`.
  bool ignoresBf16 = false;
  /// In every matmul.
  bool allReadBf16 = false;
  /// Also in the tensors around the matmuls that do.
  bool storesBf16 = false;
};

class Reference;

/// Makes the references of one entry, and must outlive them.
class Oracle {
public:
  /// `derived` is the entry with its gradients written out, or null.
  Oracle(mlir::func::FuncOp entry, mlir::func::FuncOp derived, uint64_t seed, Rounding rounding);

  /// The draws at scale 1 must come first: they find out which arguments must be positive.
  Reference at(const Draw &draw);

  GradientInterpreter interpreter;

private:
  friend Reference;

  void choosePositive(const Draw &draw, int64_t nans);

  mlir::func::FuncOp entry, derived;
  uint64_t seed;
  Rounding rounding;
  /// Whether anything is rounded to fewer bits than f32 has.
  bool isNarrow;
  llvm::BitVector positive;
};

/// An entry's results in f64, at one draw of its arguments.
///
/// No fixed tolerance suits every graph: a sum may cancel, and a comparison may flip. So an element
/// may be off by a small share of its size, and beyond that by a multiple of what rounding noise
/// does to its tensor in the interpreter, up to a ceiling. An element that is further off is
/// untested if noise moves it that far too, and otherwise wrong. Noisy runs are made only as far as
/// they are needed.
class Reference {
public:
  Reference(Oracle &oracle, const Draw &draw);

  std::vector<Verdict> judge(const std::vector<Elements> &actual);

  std::vector<Elements> arguments;
  std::vector<Elements> results;
  std::vector<GradientCall> gradientCalls;

private:
  struct Leeway {
    bool isReal = false;
    /// The size of a middling element.
    double typical = 0;
    /// The most that noise moved any element, beyond the share that it may always be off by.
    double spread = 0;
    /// The most that noise moved each element; infinite if into or out of the finite numbers.
    Elements moved;
    /// Whether any element moved infinitely far.
    bool overflows = false;

    /// What tolerances are shares of.
    double sizeAt(double value) const { return isReal ? std::abs(value) + typical : 0; }
  };

  bool addNoise();
  void addMoves(const std::vector<Elements> &noiseless, const std::vector<Elements> &noisy);
  Verdict judge(size_t index, const Elements &actual) const;

  Oracle &oracle;
  bool isOrdinary;
  std::vector<Leeway> leeways;
  uint64_t noisyRuns = 0;
  std::vector<Elements> derivedResults;
};

} // namespace nc
