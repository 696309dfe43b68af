// Turns a pass's named rules on and off, and says what they did.
#pragma once

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

#include <string>
#include <vector>

namespace nc {

/// Built from a pass's `disable` and `remarks` options. A remark reads `RULE: text` or
/// `RULE declined: why`. While remarks are off no text is rendered.
class Rules {
public:
  Rules(llvm::ArrayRef<std::string> disabled, bool remarks)
      : disabled(disabled.vec()), remarks(remarks) {}

  bool enabled(llvm::StringRef rule) const {
    return llvm::none_of(disabled,
                         [&](llvm::StringRef name) { return name == rule || name == "all"; });
  }

  void fired(mlir::Operation *op, llvm::StringRef rule, const llvm::Twine &text) const {
    if (remarks)
      mlir::emitRemark(op->getLoc(), rule + ": " + text);
  }

  void declined(mlir::Operation *op, llvm::StringRef rule, const llvm::Twine &why) const {
    if (remarks)
      mlir::emitRemark(op->getLoc(), rule + " declined: " + why);
  }

  /// For callers that would do work to word a remark.
  bool wantsRemarks() const { return remarks; }

private:
  std::vector<std::string> disabled;
  bool remarks;
};

} // namespace nc
