// Lets the interpreter run `nc.grad`, and tests what it gives by finite differences.
#pragma once

#include "dialect/interpreter/Interpreter.h"

namespace nc {

/// One `nc.grad` as it ran.
struct GradientCall {
  GradOp op;
  std::vector<Elements> arguments;
};

/// From best to worst.
enum class Outcome : uint8_t { Ok, Untested, Wrong };

struct SlopeVerdict {
  Outcome outcome;
  /// Completes "the gradient of @f".
  std::string text;
};

/// Interprets the functions of a module at any stage. The module must outlive it and not change.
/// Its methods throw nc::Error if autodiff fails.
class GradientInterpreter {
public:
  /// `calls`, if given, receives the first run of each `nc.grad`.
  std::vector<Elements> run(mlir::func::FuncOp function, std::vector<Elements> arguments,
                            InterpreterOptions options = {},
                            std::vector<GradientCall> *calls = nullptr);

  /// Compares the gradient with finite differences.
  SlopeVerdict testSlopes(const GradientCall &call);

private:
  /// A function that does what `op` does, in a module of its own that autodiff has run on.
  mlir::func::FuncOp derive(GradOp op);

  llvm::DenseMap<mlir::Operation *, mlir::OwningOpRef<mlir::ModuleOp>> derived;
};

} // namespace nc
