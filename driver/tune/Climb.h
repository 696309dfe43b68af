// The search for one kernel's schedule: from the best so far, one setting changes at a time.
#pragma once

#include "codegen/Choices.h"

namespace nc {

class Climb {
public:
  /// `kernels` have one key, and so get one schedule. It starts from that of the first.
  Climb(llvm::SmallVector<mlir::func::FuncOp> kernels, Scheduler decide);

  llvm::ArrayRef<mlir::func::FuncOp> kernels() const { return members; }
  ScheduleAttr costModel() const { return picked; }
  ScheduleAttr start() const { return scheduleOf(members.front()); }
  ScheduleAttr best() const { return current; }

  size_t candidatesLeft();
  /// While some are left: a whole and valid schedule that has not been given before, the most
  /// promising first.
  ScheduleAttr takeCandidate();
  /// Says what a candidate took, over what the best took.
  void record(ScheduleAttr candidate, double ratio);
  void moveTo(ScheduleAttr candidate);

private:
  /// A setting and its new value.
  using Change = std::pair<mlir::StringAttr, mlir::Attribute>;

  /// With the missing settings picked. Null if it breaks a rule.
  ScheduleAttr completed(ScheduleAttr partial) const;
  ScheduleAttr withGainsKept(ScheduleAttr partial) const;
  void fillQueue();

  llvm::SmallVector<mlir::func::FuncOp> members;
  Scheduler decide;
  ScheduleAttr picked;
  ScheduleAttr current;
  /// Filled on first use, since a GPU decides by building the kernel.
  llvm::SmallVector<ScheduleAttr> queue;
  bool isFilled = false;
  llvm::DenseSet<ScheduleAttr> taken;
  llvm::DenseMap<ScheduleAttr, Change> changes;
  llvm::DenseMap<Change, double> ratios;
};

double median(std::vector<double> values);

/// Takes a challenger's times over the holder's, from runs in pairs. True if it won more of them
/// than chance gives about one time in thirty, and the median by enough to matter.
bool winsReliably(llvm::ArrayRef<double> ratios);

} // namespace nc
