// `ncc check`: compares a compiled model with the interpreter.
#pragma once

#include "driver/CompileOptions.h"

namespace nc {

struct CheckOptions {
  uint64_t seed = 0;
  bool finiteDifferences = true;
};

/// Reports on each entry of `model` to standard output. Throws nc::Error if one is wrong, or if
/// nothing could be tested.
void checkModel(const std::string &model, const CompileOptions &compile, const CheckOptions &check);

} // namespace nc
