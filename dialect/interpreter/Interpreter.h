// The reference interpreter: every op of every stage of the pipeline, in f64.
#pragma once

#include "dialect/Ops.h"

#include <functional>
#include <vector>

namespace nc {

/// A tensor's elements in row-major order. Integers and truth values are held exactly.
using Elements = std::vector<double>;

struct InterpreterOptions {
  /// Whether `reads bf16` rounds. Finite differences need a function without such steps.
  bool roundsBf16 = true;
  /// Rounds each op's result to f32, so that it cancels and overflows as compiled code would.
  bool roundsF32 = false;
  /// Any seed but 0 imitates a careless f32 machine: inexact results move by a few units in the
  /// last place, and what a matmul reads as bf16 by one. The spread over some seeds shows how far
  /// a correct compile may be from the exact result. Equal numbers stay equal.
  uint64_t noiseSeed = 0;
  /// Gives every matmul the noise of bf16, for a module whose precision is yet to be set.
  bool noiseOfBf16 = false;
  /// Puts that noise also on the results of such matmuls, and on their operands for every user,
  /// since a GPU may keep those as bf16.
  bool noiseOfStorage = false;
  /// Gives the results of an `nc.grad`. Without this, run autodiff first.
  std::function<std::vector<Elements>(GradOp, std::vector<Elements>)> gradient;
  /// May read or replace the result of each `nc.stop_gradient`, in the order that they run.
  std::function<void(Elements &)> atStopGradient;
};

/// Runs a verified function, and returns its results.
std::vector<Elements> interpret(mlir::func::FuncOp function, std::vector<Elements> arguments,
                                const InterpreterOptions &options = {});

/// Runs a block that uses no value from outside, and returns the operands of its terminator.
std::vector<Elements> interpret(mlir::Block &block, std::vector<Elements> arguments,
                                const InterpreterOptions &options = {});

} // namespace nc
