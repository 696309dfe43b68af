// The attribute that holds a kernel's schedule.
#pragma once

#include "dialect/Ops.h"

#define GET_ATTRDEF_CLASSES
#include "dialect/Schedule.h.inc"

namespace nc {

/// Null for a kernel that has none yet.
ScheduleAttr scheduleOf(mlir::func::FuncOp kernel);

} // namespace nc
