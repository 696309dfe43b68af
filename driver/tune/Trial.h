// Runs variants of one entry side by side. They differ only in their kernels' schedules.
//
// All variants are entries of one artifact, and share their arguments, their arena and their
// threads. So a kernel is timed where it really runs: in its team, on the values that the kernels
// before it gave, and with what they left in the caches.
#pragma once

#include "dialect/ir/Schedule.h"
#include "driver/Driver.h"
#include "runtime/Profile.h"
#include "runtime/Session.h"

namespace nc {

/// The schedules that differ from the module's own, by the kernel's name.
using Variant = std::map<std::string, ScheduleAttr>;
/// Seconds in one step, by the kernel's name.
using KernelTimes = std::map<std::string, double>;

class Trial {
public:
  enum class Clock : uint8_t { EachKernel, WholeStep };

  /// `module` is lowered, and has one entry.
  Trial(Driver &driver, mlir::ModuleOp module, llvm::ArrayRef<Variant> variants, Clock clock);
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;

  const Artifact &artifact() const { return compiled; }
  const Entry &entry(size_t variant) const { return compiled.entries[variant]; }
  Session &session() { return *tensors; }

  /// Gives them the values that `bench` starts from.
  void resetArguments();
  /// Runs one step, and gives its seconds.
  double run(size_t variant);
  /// The same, for a trial that times each kernel.
  KernelTimes timeKernels(size_t variant);

private:
  Artifact compiled;
  /// For each copy of a kernel, the name of its original.
  std::map<std::string, std::string> originals;
  Profile profile;
  std::optional<Session> tensors;
};

} // namespace nc
