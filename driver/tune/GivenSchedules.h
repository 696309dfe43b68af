// The schedules that one compile takes from outside its module.
#pragma once

#include "driver/CompileOptions.h"
#include "driver/tune/ScheduleFile.h"

namespace nc {

class Backend;

class GivenSchedules {
public:
  /// Reads the file of --schedules, once, if the options name one. Without a file, a .ncx that is
  /// compiled again keeps those that it was given. Throws nc::Error.
  void open(const CompileOptions &options, const Backend &backend,
            const std::optional<Artifact> &compiled, mlir::MLIRContext &context);
  /// For a kernel whose schedule was edited in a dump.
  void leaveOut(mlir::func::FuncOp kernel);

  llvm::StringMap<mlir::Attribute> byKey() const { return file.schedulesFor(device); }
  /// For the cache's key.
  std::string identity() const { return file.identity(device); }
  void markTuned(Artifact &artifact) const;

  /// Each warns, once, if the file has none of these kernels.
  void warnIfUnused(mlir::ModuleOp lowered);
  void warnIfUnused(const Artifact &artifact);

private:
  void warnIfUnused(llvm::ArrayRef<std::string> keys);

  std::string path;
  bool mayWarn = false;
  ScheduleDevice device;
  ScheduleFile file;
};

} // namespace nc
