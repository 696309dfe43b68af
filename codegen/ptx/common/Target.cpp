#include "codegen/ptx/common/Target.h"

namespace nc::ptx {

constexpr int64_t KiB = 1024;
constexpr int64_t GiB = KiB * KiB * KiB;

constexpr Target Targets[] = {
    {"sm_75", 75, 70, 64 * KiB, 40, 16 * GiB},      {"sm_80", 80, 70, 163 * KiB, 108, 40 * GiB},
    {"sm_86", 86, 71, 99 * KiB, 82, 24 * GiB},      {"sm_89", 89, 78, 99 * KiB, 128, 24 * GiB},
    {"sm_90a", 90, 83, 227 * KiB, 132, 80 * GiB},   {"sm_90", 90, 78, 227 * KiB, 132, 80 * GiB},
    {"sm_100", 100, 86, 227 * KiB, 148, 179 * GiB}, {"sm_120", 120, 87, 99 * KiB, 170, 32 * GiB}};

llvm::Expected<Target> Target::create(llvm::StringRef arch) {
  std::string names;
  for (const Target &target : Targets) {
    if (target.name == arch)
      return target;
    names += (names.empty() ? "" : ", ") + target.name.str();
  }
  return llvm::createStringError("unknown GPU architecture '" + arch + "'; use one of " + names);
}

llvm::Expected<Target> Target::forDevice(int capability, int driverVersion) {
  // The fence for tensor maps came with PTX 8.3.
  if (capability == 90 && driverVersion < 12030)
    return create("sm_90");
  for (const Target &target : Targets)
    if (target.capability == capability)
      return target;
  if (capability < Targets[0].capability)
    return llvm::createStringError("the GPU is sm_" + llvm::Twine(capability) +
                                   ", and ncc needs sm_75 or later");
  // The driver compiles PTX for any later device, and none has less shared memory than these.
  if (capability > 100)
    return create(capability <= 110 ? "sm_100" : "sm_120");
  return create(capability < 80 ? "sm_75" : capability < 89 ? "sm_86" : "sm_89");
}

} // namespace nc::ptx
