// What a model does with each of its arguments, read from its ops and never from names.
#pragma once

#include "dialect/Ops.h"

namespace nc {

struct ParameterUse {
  /// Rows are looked up in it.
  bool isTable = false;
  /// It is the weight of a matmul with no other between it and the result.
  bool isHead = false;
  /// It is the weight of any matmul.
  bool isMultiplied = false;
  /// As it is, it scales what comes from the tokens, element by element.
  bool isGain = false;
};

struct ParameterUses {
  /// Follows `forward`, of a verified module, through its calls. `tokens` numbers an argument.
  ParameterUses(mlir::func::FuncOp forward, unsigned tokens);

  /// One for each argument.
  std::vector<ParameterUse> arguments;
  /// The fewest rows of a table that the tokens index, if they index any.
  std::optional<int64_t> vocabulary;
};

} // namespace nc
