// Seeded random arguments for any entry, at several scales.
#pragma once

#include "dialect/interpreter/Interpreter.h"

#include "llvm/ADT/BitVector.h"

namespace nc {

/// One way to choose all the arguments of an entry.
struct Draw {
  /// Multiplies every random f32.
  double scale = 1;
  /// The first draw, in which inputs take their defaults.
  bool isOrdinary = false;
  /// Gives each element a scale of its own, from `1 / scale` to `scale`.
  bool mixesScales = false;
  bool negates = false;
  /// Added to every f32 that is drawn around zero.
  double mean = 0;
  /// Draws hyperparameters too, and scales the integers that have no range.
  bool isWild = false;

  /// Completes "at".
  std::string name() const;
};

/// Both lists start with the ordinary draw. Users' rules get more, since they may be wrong in any
/// way. `constants` are numbers that the rules removed.
std::vector<Draw> drawsForCode(mlir::func::FuncOp entry, bool isCheap);
std::vector<Draw> drawsForRules(llvm::ArrayRef<double> constants);

/// The numbers are exact in their types, and depend only on the seed, the draw and each argument's
/// own name, type and attributes. `positive` marks the arguments that get no negative ones.
std::vector<Elements> randomArguments(mlir::func::FuncOp entry, uint64_t seed, const Draw &draw,
                                      const llvm::BitVector &positive);

} // namespace nc
