// Builds the entries that decode.
#pragma once

#include "passes/decode/Timeline.h"

namespace nc {

struct WeightFormat {
  /// Columns in a panel. With 1 a matrix is stored transposed, and with 0 it stays as it is.
  int64_t width = 0;
  /// Whether what a matmul reads as bf16 is stored so; in panels, as pairs.
  bool bf16 = false;
  bool int8 = false;
  /// Whether int8 matrices are multiplied in integers.
  bool i16 = false;
};

/// Makes the matmuls of `forward` read packed matrices from new state arguments. Returns the entry
/// that computes those from the parameters, or null if there are none. It is in no module.
mlir::func::FuncOp extractWeights(mlir::func::FuncOp forward, const Timeline &timeline,
                                  const WeightFormat &format);

struct StepSizes {
  int64_t rows = 1;
  int64_t context = 0;
  int64_t pages = 0;
  /// Without them the entry only fills the caches.
  bool results = true;
};

/// How attention's caches are kept.
struct CacheFormat {
  /// As `[pages, heads * width, page_size, 1]`, so that a vector can hold one channel of many keys.
  bool transposesKeys = false;
  bool bf16 = false;
};

/// Rewrites `forward`, which a timeline must accept, to take a set of single tokens.
void rewriteAsStep(mlir::func::FuncOp forward, const StepSizes &sizes, CacheFormat format);

// For both of the above.

mlir::Value addArgument(mlir::func::FuncOp entry, mlir::Type type, const llvm::Twine &name,
                        llvm::StringRef role);
using NamedValues = llvm::SmallVector<std::pair<std::string, mlir::Value>>;
/// Gives the entry these results, and erases the ops and arguments that they do not need, but for
/// the last `kept` arguments.
void setResults(mlir::func::FuncOp entry, const NamedValues &results, unsigned kept = 0);

} // namespace nc
