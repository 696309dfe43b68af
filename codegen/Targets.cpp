#include "codegen/Targets.h"

namespace nc {

static constexpr TargetInfo Targets[] = {
    {.name = "cpu", .createBackend = cpu::createBackend, .assembly = "asm", .takesThreads = true},
    {.name = "cuda",
     .createBackend = ptx::createBackend,
     .assembly = "ptx",
     .takesMatmulTile = true,
     .storesBf16 = true},
    {.name = "stablehlo",
     .createBackend = stablehlo::createBackend,
     .product = TargetInfo::Product::Export},
    {.name = "reference",
     .createBackend = cpu::createBackend,
     .product = TargetInfo::Product::Interpreted}};

llvm::ArrayRef<TargetInfo> allTargets() { return Targets; }

std::vector<std::string> targetNames() {
  std::vector<std::string> names;
  for (const TargetInfo &target : Targets)
    names.push_back(target.name.str());
  return names;
}

const TargetInfo *findTarget(llvm::StringRef name) {
  const auto *found = std::ranges::find(Targets, name, &TargetInfo::name);
  return found == std::end(Targets) ? nullptr : found;
}

} // namespace nc
