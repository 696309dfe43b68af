// Short messages for users: MLIR's diagnostics, and refusals of names that do not exist.
#pragma once

#include "codegen/OrThrow.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/MapVector.h"

#include <map>
#include <string>

namespace nc {

/// The lines that a location stands for, innermost first.
struct SourceLines {
  explicit SourceLines(mlir::Location loc);

  /// In MLIR text.
  llvm::SmallVector<mlir::FileLineColLoc, 2> text;
  /// In the program that was traced.
  llvm::SmallVector<mlir::FileLineColLoc, 2> traced;
};

/// "file:line".
std::string fileAndLine(mlir::FileLineColLoc loc);

/// Takes over a context's diagnostics, and prints them to standard error with no IR.
class Reporter {
public:
  explicit Reporter(mlir::MLIRContext &context);

  /// The file to blame for an error that has no location.
  void setSubject(llvm::StringRef name) { subject = name; }

  /// Prints the remarks so far. Those that repeat, as over layers, are printed once with a count.
  void flushRemarks();
  /// The same lines, of every remark that was flushed.
  llvm::ArrayRef<std::string> remarks() const { return flushed; }

  /// Runs `work`, and returns the warnings that it printed.
  std::string record(llvm::function_ref<void()> work) {
    warnings.clear();
    work();
    return warnings;
  }

  /// If `result` is a failure, throws an Error whose text has been printed already.
  void require(mlir::LogicalResult result, const llvm::Twine &activity);

private:
  void handle(mlir::Diagnostic &diagnostic);

  std::string subject = "ncc";
  int64_t errors = 0;
  llvm::MapVector<std::string, int64_t, std::map<std::string, unsigned>> pending;
  std::vector<std::string> flushed;
  std::string warnings;
  mlir::ScopedDiagnosticHandler handler;
};

/// "unknown KIND 'NAME'", and then the nearest of `known` if one is near, or else a list of them.
std::string unknownName(llvm::StringRef kind, llvm::StringRef name,
                        llvm::ArrayRef<std::string> known);

} // namespace nc
