// Where LLVM's errors become nc::Error.
#pragma once

#include "runtime/support/Error.h"

#include "llvm/Support/Error.h"

namespace nc {

/// Throws the error's text after `prefix`.
inline void orThrow(llvm::Error error, const std::string &prefix = "") {
  if (error)
    throw Error(prefix + llvm::toString(std::move(error)));
}

template <typename T> T orThrow(llvm::Expected<T> value, const std::string &prefix = "") {
  orThrow(value.takeError(), prefix);
  return std::move(*value);
}

} // namespace nc
