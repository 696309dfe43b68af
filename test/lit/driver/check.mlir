// `ncc check` says what it could not test.
// RUN: ncc check %s | FileCheck %s
// RUN: ncc check %s --target reference --entry roots --seed 7 | FileCheck %s --check-prefix=ONE
// RUN: not ncc check %s --entry undefined 2>&1 | FileCheck %s --check-prefix=NONE --implicit-check-not=ok
// NONE: error: nothing could be tested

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
// CHECK-NEXT:   untested the gradient of @never_finite has no finite differences: its function is not finite
// CHECK-NEXT:   untested result0: 9 of 9 elements are undefined at these arguments
func.func @undefined(%x: !v) -> !v {
  %sum, %dx = nc.grad @never_finite(%x) wrt [0] : (!v) -> (tensor<f32>, !v)
  return %dx : !v
}

// With one class the exact gradient is 0, and a right compile leaves a rounding error.
// CHECK:      @one_class
// CHECK:        untested result0: {{[0-9]+}} of 99 elements are ill-conditioned
!x = tensor<99x1xf32>
!w = tensor<1x1xf32>
!t = tensor<99xi32>
!r = tensor<99xf32>

func.func private @capped_loss(%x: !x, %w: !w, %g: !r) -> tensor<f32> {
  %targets = nc.constant dense<0> : !t
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 1 : (!x, !w, !t) -> !r logit {
  ^bb0(%product: tensor<f32>):
    %logit = nc.tanh %product : tensor<f32>
    nc.yield %logit : tensor<f32>
  }
  %weighed = nc.mul %losses, %g : !r
  %sum = nc.reduce sum %weighed axes [0] : !r -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @one_class(%x: !x, %w: !w, %g: !r) -> !x {
  %sum, %dx = nc.grad @capped_loss(%x, %w, %g) wrt [0] : (!x, !w, !r) -> (tensor<f32>, !x)
  return %dx : !x
}

// Two sums of the same numbers cancel exactly in f64, but not in f32.
// CHECK:      @two_orders
// CHECK-NOT:    WRONG
func.func @two_orders(%x: tensor<19x33xf32>) -> tensor<f32> {
  %turned = nc.transpose %x order [1, 0] : tensor<19x33xf32> -> tensor<33x19xf32>
  %a = nc.reduce sum %x axes [0, 1] : tensor<19x33xf32> -> tensor<f32>
  %b = nc.reduce sum %turned axes [0, 1] : tensor<33x19xf32> -> tensor<f32>
  %difference = nc.sub %a, %b : tensor<f32>
  return %difference : tensor<f32>
}

// The rounding of the angle decides the sine.
// CHECK:      @chaotic
// CHECK-NEXT:   ok result0
// CHECK-NEXT:   untested result1: 9 of 9 elements are ill-conditioned at these arguments{{$}}
func.func @chaotic(%x: !v) -> (!v, !v) {
  %large = nc.constant dense<3.0e9> : !v
  %angle = nc.mul %x, %large : !v
  %sine = nc.sin %angle : !v
  return %angle, %sine : !v, !v
}

// CHECK:      @overflows
// CHECK-NEXT:   ok result0
// CHECK-NEXT:   untested at other scales: {{[0-9]+}} of 99 elements at scale 100,
func.func @overflows(%x: !r) -> !r {
  %y = nc.exp %x : !r
  return %y : !r
}

// CHECK: entries match the reference; {{.*}} partly untested; {{[0-9]}} entr{{y is|ies are}} untested
