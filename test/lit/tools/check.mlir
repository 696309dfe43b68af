// `ncc check` says what it could not test.
// RUN: ncc check %s | FileCheck %s
// RUN: ncc check %s --target reference --entry roots --seed 7 | FileCheck %s --check-prefix=ONE

!v = tensor<9xf32>

// Mixed signs give NaNs, so positive arguments take their place.
// CHECK:      @roots
// CHECK-NEXT:   ok result0: error {{[^;]*$}}
// ONE:        1 entry matches the reference
func.func @roots(%x: !v) -> !v {
  %y = nc.sqrt %x : !v
  return %y : !v
}

func.func private @never_finite(%x: !v) -> tensor<f32> {
  %size = nc.abs %x : !v
  %negative = nc.neg %size : !v
  %root = nc.sqrt %negative : !v
  %sum = nc.reduce sum %root axes [0] : !v -> tensor<f32>
  return %sum : tensor<f32>
}

// CHECK:      @undefined
// CHECK-NEXT:   the gradient of @never_finite is untested: its function is not finite
// CHECK-NEXT:   9 of 9 elements are undefined at these arguments
func.func @undefined(%x: !v) -> !v {
  %sum, %dx = nc.grad @never_finite(%x) wrt [0] : (!v) -> (tensor<f32>, !v)
  return %dx : !v
}
