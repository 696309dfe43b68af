// What an entry should give, and how far from it a correct compile may be.
#pragma once

#include "tools/check/Gradients.h"

namespace nc {

/// How one result compares with the reference.
struct Verdict {
  /// Elements outside the tolerance.
  int64_t wrong = 0;
  /// Elements that are NaN in the reference, or that f32 cannot be trusted to hold.
  int64_t undefined = 0;
  /// The element that uses up the most of its tolerance.
  int64_t worst = 0;
  double error = 0;
  double tolerance = 0;
};

/// An entry's results in f64, on random arguments.
///
/// No fixed tolerance suits every graph: a sum may cancel, and a comparison may flip. So an element
/// may be off by a small share of its size, and beyond that by a multiple of what rounding noise
/// does to its tensor in the interpreter. Noisy runs are made only as far as they are needed.
class Reference {
public:
  /// `isBf16` says that the compile will make matmuls read bf16, and `storesBf16` that it may keep
  /// the tensors around such matmuls so.
  Reference(mlir::func::FuncOp entry, uint64_t seed, bool isBf16, bool storesBf16 = false);

  std::vector<Verdict> judge(const std::vector<Elements> &actual);

  mlir::func::FuncOp entry;
  /// The entry with its gradients written out, if known. A composite's rule may round where the
  /// gradient of its primitives cancels exactly, as softmax's does along a shift.
  mlir::func::FuncOp derived;
  std::vector<Elements> arguments;
  std::vector<Elements> results;
  GradientInterpreter interpreter;
  std::vector<GradientCall> gradientCalls;

private:
  struct Leeway {
    /// The share of `typical` and of its own size that an element may be off by.
    double share = 0;
    double typical = 0;
    /// The most that noise moved an element beyond that.
    double spread = 0;
    /// Elements that noise moved into or out of the finite numbers.
    llvm::BitVector unstable;

    double around(double value) const { return share * (std::abs(value) + typical); }
  };

  void addNoisyRun();
  void addNoiseOfDerived();
  Verdict judge(size_t index, const Elements &actual) const;

  bool isBf16, storesBf16;
  std::vector<Leeway> leeways;
  uint64_t noisyRuns = 0;
};

} // namespace nc
