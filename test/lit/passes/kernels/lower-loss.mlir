// RUN: ncc-opt %s --nc-lower-loss='chunk-bytes=1 min-rows=4 remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-lower-loss='chunk-bytes=1 min-rows=4 disable=chunk-loss,bounded-loss' \
// RUN:   | FileCheck %s --check-prefix=OFF --implicit-check-not=nc.loop
// RUN: ncc check %s
// RUN: ncc-opt %s --nc-lower-loss='chunk-bytes=1 min-rows=4' -o %t.mlir
// RUN: ncc check %t.mlir

// Some targets lie past the 5 classes.
!w = tensor<3x8xf32>
!x = tensor<16x3xf32>
!t = tensor<16xi32>
!r = tensor<16xf32>

// CHECK-LABEL: @many_capped
// CHECK:         nc.loop({{.*}}) trips 4 teams 1 sums 1
// CHECK:           nc.matmul {{.*}} -> tensor<4x5xf32>
// CHECK-NOT:       nc.reduce max
// OFF-LABEL:   @many_capped
// OFF:           nc.reduce max
// OFF:           return
func.func @many_capped(%x: !x, %w: !w, %targets: !t, %g: !r) -> (!r, !x, !w) {
  // expected-remark@+3 {{skip-ignored declined: with so few classes}}
  // expected-remark@+2 {{chunk-loss: 16 tokens in chunks of 4}}
  // expected-remark@+1 {{bounded-loss: the logits are bounded}}
  %losses, %dx, %dw = nc.linear_cross_entropy_grad %x, %w, %targets, %g classes 5
      : (!x, !w, !t, !r) -> (!r, !x, !w) logit {
  ^bb0(%product: tensor<f32>):
    %logit = nc.sigmoid %product : tensor<f32>
    %square = nc.mul %logit, %logit : tensor<f32>
    %slope = nc.sub %logit, %square : tensor<f32>
    nc.yield %logit, %slope : tensor<f32>, tensor<f32>
  }
  return %losses, %dx, %dw : !r, !x, !w
}

// CHECK-LABEL: @few_plain
// CHECK-NOT:     nc.loop
// CHECK:         nc.reduce max
func.func @few_plain(%x: tensor<5x3xf32>, %w: !w, %targets: tensor<5xi32>) -> tensor<5xf32> {
  // expected-remark@+2 {{chunk-loss declined: the logits fit in one chunk}}
  // expected-remark@+1 {{bounded-loss declined: no softcap is known to keep the logits small}}
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 5
      : (tensor<5x3xf32>, !w, tensor<5xi32>) -> tensor<5xf32> logit {
  ^bb0(%product: tensor<f32>):
    nc.yield %product : tensor<f32>
  }
  return %losses : tensor<5xf32>
}
