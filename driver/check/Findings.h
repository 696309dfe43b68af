// What `ncc check` found, and how it says so on standard output.
#pragma once

#include "driver/check/Reference.h"

namespace nc {

/// The verdicts on one entry, over the draws of its arguments.
class Findings {
public:
  explicit Findings(mlir::func::FuncOp entry) : entry(entry) {}

  /// The ordinary draw comes first, and none follows one with a wrong result.
  void add(const Draw &draw, std::vector<Verdict> verdicts);
  void addSlopes(llvm::StringRef function, SlopeVerdict verdict);

  /// The worst that `print` says of a gradient or a result.
  Outcome outcome() const;
  /// Whether a good part of some result was tested at some draw. A few elements may agree by luck.
  bool testedAnything() const;
  void print() const;

  mlir::func::FuncOp entry;

private:
  struct Trial {
    Draw draw;
    std::vector<Verdict> verdicts;
  };

  void printResult(size_t index) const;
  void printOtherScales() const;

  std::vector<Trial> trials;
  std::vector<std::pair<llvm::StringRef, SlopeVerdict>> slopes;
};

/// The last line, over all entries.
class Summary {
public:
  void add(const Findings &findings);
  /// Throws nc::Error if an entry is wrong, or if nothing was tested.
  void conclude(llvm::ArrayRef<std::string> unfiredRules) const;

private:
  std::vector<std::string> wrong;
  int64_t matching = 0, partlyTested = 0, untested = 0;
};

} // namespace nc
