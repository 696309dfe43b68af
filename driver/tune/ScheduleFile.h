// The file that `ncc tune` writes and --schedules reads. docs/schedules.md gives its format.
#pragma once

#include "dialect/ir/Schedule.h"
#include "runtime/format/Artifact.h"

namespace nc {

/// What schedules are for.
struct ScheduleDevice {
  static ScheduleDevice of(const Artifact &artifact) {
    return {artifact.target, artifact.arch, artifact.threads};
  }

  std::string target;
  /// In a file, an empty name and 0 stand for any.
  std::string arch;
  int64_t threads = 0;
};

struct ScheduleItem {
  /// Only for people; `key` finds the kernel.
  std::string name;
  std::string key;
  /// Null leaves the kernel to the cost model.
  ScheduleAttr schedule;

  // Written for people, and never read.
  ScheduleAttr costModel;
  /// In one step, with each of the two schedules; 0 if not measured.
  double seconds = 0;
  double costModelSeconds = 0;
};

struct ScheduleFile {
  /// Throws nc::Error, with a message that starts with `path`.
  static ScheduleFile read(const std::string &path, mlir::MLIRContext &context);
  /// The schedules that an artifact took from a file.
  static ScheduleFile keptIn(const Artifact &artifact, mlir::MLIRContext &context);

  std::string print() const;

  /// By key. There are none for another device.
  llvm::StringMap<mlir::Attribute> schedulesFor(const ScheduleDevice &wanted) const;
  /// Equal for files that give the same code on that device.
  std::string identity(const ScheduleDevice &wanted) const;
  /// Why no item matches any of these kernels. Nothing if one does.
  std::optional<std::string> whyUnused(const ScheduleDevice &wanted,
                                       llvm::ArrayRef<std::string> keys) const;

  ScheduleDevice device;
  std::vector<ScheduleItem> items;
};

} // namespace nc
