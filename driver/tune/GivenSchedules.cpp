#include "driver/tune/GivenSchedules.h"

#include "codegen/KernelKeys.h"
#include "dialect/analysis/Kernels.h"
#include "driver/Driver.h"
#include "runtime/Machine.h"

using namespace mlir;

namespace nc {

void GivenSchedules::open(const CompileOptions &options, const Backend &backend,
                          const std::optional<Artifact> &compiled, MLIRContext &context) {
  device = {options.target, backend.arch(), 1};
  if (targetOf(options).takesThreads)
    device.threads = options.threads ? options.threads : defaultThreadCount();
  if (path != options.schedulesFile) {
    path = options.schedulesFile;
    file = ScheduleFile::read(path, context);
    mayWarn = !options.quiet;
  } else if (path.empty() && compiled) {
    file = ScheduleFile::keptIn(*compiled, context);
  }
}

void GivenSchedules::leaveOut(func::FuncOp kernel) {
  std::string key = kernel ? KernelKeys().of(kernel) : "";
  for (ScheduleItem &item : file.items)
    if (item.key == key)
      item.schedule = nullptr;
}

void GivenSchedules::markTuned(Artifact &artifact) const {
  llvm::StringMap<Attribute> given = byKey();
  for (Kernel &kernel : artifact.kernels)
    kernel.tuned = given.contains(kernel.key);
}

void GivenSchedules::warnIfUnused(ModuleOp lowered) {
  if (!mayWarn)
    return;
  KernelKeys keys;
  std::vector<std::string> present;
  for (auto function : lowered.getOps<func::FuncOp>())
    if (isKernel(function))
      present.push_back(keys.of(function));
  warnIfUnused(present);
}

void GivenSchedules::warnIfUnused(const Artifact &artifact) {
  warnIfUnused(llvm::map_to_vector(artifact.kernels, std::mem_fn(&Kernel::key)));
}

void GivenSchedules::warnIfUnused(ArrayRef<std::string> keys) {
  if (!std::exchange(mayWarn, false))
    return;
  if (std::optional<std::string> why = file.whyUnused(device, keys))
    llvm::errs() << "ncc: warning: no kernel matches " << path << ": " << *why << "\n";
}

} // namespace nc
