// Gives a kernel's registers, constants and variables their places.
#pragma once

#include "test/ptxsim/isa/Decoder.h"

namespace ptxsim {

class KernelBuilder {
public:
  KernelBuilder(const ModuleSyntax &module, const EntrySyntax &entry, Kernel &kernel,
                const std::map<std::string_view, uint64_t> &globals);

  Reg constant(uint64_t value, unsigned bits);
  /// Null if `name` is no special register.
  Reg special(std::string_view name);
  std::vector<WatchedUse> watchedUses(const Statement &statement) const;

  const ModuleSyntax &module;
  const EntrySyntax &entry;
  Kernel &kernel;
  std::map<std::string_view, uint64_t> symbols;
  /// By the number of the register.
  std::vector<Reg> places;
  std::vector<int> watchedIds;

private:
  Reg allocate(unsigned bits);
  void readDirectives();
  void placeVariables();
  void findWatched();
  void placeRegisters();

  std::map<std::pair<uint64_t, unsigned>, Reg> constants;
  std::map<std::string_view, Reg> specials;
  uint32_t nextPredicate = 0;
};

/// Whether it is `mov` from one register to another.
bool isPlainCopy(const Statement &statement);

} // namespace ptxsim
