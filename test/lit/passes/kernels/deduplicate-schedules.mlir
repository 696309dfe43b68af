// Equal kernels are merged only if their schedules are equal too.
// RUN: ncc-opt %s --nc-deduplicate | FileCheck %s

// CHECK:      nc.launch @[[FIRST:[a-z_0-9]+]](
// CHECK-NEXT: nc.launch @[[SECOND:[a-z_0-9]+]](
// CHECK-NEXT: nc.launch @[[FIRST]](
// CHECK:      func.func private @[[FIRST]](
// CHECK:        rows_per_task = 1>
// CHECK:      func.func private @[[SECOND]](
// CHECK:        rows_per_task = 2>
// CHECK-NOT:  nc.kernel

!v = tensor<4096xf32>
func.func @f(%x: !v) -> !v {
  %a = nc.launch @a(%x) : (!v) -> !v
  %b = nc.launch @b(%a) : (!v) -> !v
  %c = nc.launch @c(%b) : (!v) -> !v
  return %c : !v
}

func.func private @a(%x: !v) -> !v
    attributes {nc.kernel, nc.schedule = #nc.schedule<map, rows_per_task = 1>} {
  %y = nc.tanh %x : !v
  return %y : !v
}

func.func private @b(%x: !v) -> !v
    attributes {nc.kernel, nc.schedule = #nc.schedule<map, rows_per_task = 2>} {
  %y = nc.tanh %x : !v
  return %y : !v
}

func.func private @c(%x: !v) -> !v
    attributes {nc.kernel, nc.schedule = #nc.schedule<map, rows_per_task = 1>} {
  %y = nc.tanh %x : !v
  return %y : !v
}
