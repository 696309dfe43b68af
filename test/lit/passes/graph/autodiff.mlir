// RUN: ncc-opt %s --nc-autodiff --nc-simplify | FileCheck %s --implicit-check-not=nc.grad --implicit-check-not=nc.stop_gradient
// RUN: ncc-opt %s --nc-autodiff --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LOC
// RUN: ncc check %s

!s = tensor<f32>
!v = tensor<5xf32>
!m = tensor<5x5xf32>
!t = tensor<5xi32>

func.func private @sines(%x: !v, %unused: !v) -> !s {
  // LOC: nc.cos {{.*}}{nc.backward} {{.*}}autodiff.mlir":[[#@LINE+1]]:
  %sin = nc.sin %x : !v
  %sum = nc.reduce sum %sin axes [0] : !v -> !s
  return %sum : !s
}

// CHECK-LABEL: @marks_and_zeros
// CHECK-DAG:     %[[COS:.*]] = nc.cos %arg0 {nc.backward}
// CHECK-DAG:     %[[ZERO:.*]] = nc.constant {{.*}}dense<0.0
// CHECK:         return %[[COS]], %[[ZERO]]
func.func @marks_and_zeros(%x: !v, %y: !v) -> (!v, !v) {
  %sum, %dx, %dy = nc.grad @sines(%x, %y) wrt [0, 1] : (!v, !v) -> (!s, !v, !v)
  return %dx, %dy : !v, !v
}

func.func private @held_product(%x: !v, %y: !v) -> !s {
  %held = nc.stop_gradient %x : !v
  %factor = nc.add %held, %y : !v
  %product = nc.mul %x, %factor : !v
  %sum = nc.reduce sum %product axes [0] : !v -> !s
  return %sum : !s
}

// A value that is passed twice counts as two arguments.
// CHECK-LABEL: @passed_twice
// CHECK-NEXT:    %[[FACTOR:.*]] = nc.add %arg0, %arg0
// CHECK-NEXT:    return %[[FACTOR]]
func.func @passed_twice(%x: !v) -> !v {
  %sum, %dx = nc.grad @held_product(%x, %x) wrt [0] : (!v, !v) -> (!s, !v)
  return %dx : !v
}

func.func private @total_slope(%x: !v) -> !s {
  %sum, %dx = nc.grad @sines(%x, %x) wrt [0] : (!v, !v) -> (!s, !v)
  %total = nc.reduce sum %dx axes [0] : !v -> !s
  return %total : !s
}

// CHECK-LABEL: @second_derivative
// CHECK:         nc.sin
// CHECK:         nc.neg
func.func @second_derivative(%x: !v) -> !v {
  %total, %dx = nc.grad @total_slope(%x) wrt [0] : (!v) -> (!s, !v)
  return %dx : !v
}

func.func private @total_loss(%x: !m, %w: !m, %targets: !t) -> !s {
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 5 : (!m, !m, !t) -> !v logit {
  ^bb0(%logit: !s):
    nc.yield %logit : !s
  }
  %sum = nc.reduce sum %losses axes [0] : !v -> !s
  return %sum : !s
}

// CHECK-LABEL: @logits_once
// CHECK-NOT:     nc.linear_cross_entropy %
// CHECK:         nc.linear_cross_entropy_grad
// CHECK-NOT:     nc.linear_cross_entropy
func.func @logits_once(%x: !m, %w: !m, %targets: !t) -> (!s, !m) {
  %sum, %dw = nc.grad @total_loss(%x, %w, %targets) wrt [1] : (!m, !m, !t) -> (!s, !m)
  return %sum, %dw : !s, !m
}
