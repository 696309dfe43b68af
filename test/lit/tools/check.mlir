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

// With one class the exact gradient is 0, and a right compile leaves a rounding error.
// CHECK:      @one_class
// CHECK:        ok result0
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
// CHECK-NEXT:   ok result0
func.func @two_orders(%x: tensor<19x33xf32>) -> tensor<f32> {
  %turned = nc.transpose %x order [1, 0] : tensor<19x33xf32> -> tensor<33x19xf32>
  %a = nc.reduce sum %x axes [0, 1] : tensor<19x33xf32> -> tensor<f32>
  %b = nc.reduce sum %turned axes [0, 1] : tensor<33x19xf32> -> tensor<f32>
  %difference = nc.sub %a, %b : tensor<f32>
  return %difference : tensor<f32>
}
