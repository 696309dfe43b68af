// Links object files in memory.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace nc::cpu {

/// The bytes of a shared object that holds the given ELF objects and needs no library.
llvm::Expected<std::string> linkShared(llvm::ArrayRef<std::string> objects);

} // namespace nc::cpu
