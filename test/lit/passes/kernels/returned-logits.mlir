// RUN: ncc-opt %s --nc-lower-loss | FileCheck %s
// RUN: ncc check %s --entry returned --entry general

!x = tensor<801x2xf32>
!w = tensor<2x1400xf32>
!logits = tensor<801x1400xf32>
!row = tensor<1400xf32>
!r = tensor<801xf32>
!t = tensor<801xi32>

// CHECK-LABEL: @returned
// CHECK:         %[[LOGITS:.*]] = nc.matmul
// CHECK-NOT:     nc.matmul
// CHECK:         nc.gather %[[LOGITS]]
// CHECK-NOT:     nc.matmul
func.func @returned(%x: !x, %w: !w, %t: !t {nc.range = array<i64: -1000, 1390>}) -> (!logits, !r) {
  %logits = nc.matmul %x, %w : !x, !w -> !logits
  %losses = nc.linear_cross_entropy %x, %w, %t classes 1390 : (!x, !w, !t) -> !r logit {
  ^bb0(%product: tensor<f32>):
    nc.yield %product : tensor<f32>
  }
  return %logits, %losses : !logits, !r
}

// CHECK-LABEL: @general
// CHECK:         %[[LOGITS:.*]] = nc.matmul
// CHECK-NOT:     nc.matmul
// CHECK:         nc.gather %[[LOGITS]]
// CHECK-NOT:     nc.matmul
func.func @general(%x: !x, %w: !w) -> (!logits, !r) {
  %logits = nc.matmul %x, %w : !x, !w -> !logits
  %terms = nc.linear_loss(%x) times(%w) : (!x, !w) -> !r {
  ^bb0(%row: !row):
    %most = nc.reduce max %row axes [0] : !row -> tensor<f32>
    nc.yield %most : tensor<f32>
  }
  return %logits, %terms : !logits, !r
}

// CHECK-LABEL: @other_rows
// CHECK:         nc.matmul %arg1, %arg2
// CHECK-NOT:     nc.gather
// CHECK:         nc.matmul
func.func @other_rows(%x: !x, %y: !x, %w: !w) -> (!logits, !r) {
  %logits = nc.matmul %y, %w : !x, !w -> !logits
  %terms = nc.linear_loss(%x) times(%w) : (!x, !w) -> !r {
  ^bb0(%row: !row):
    %most = nc.reduce max %row axes [0] : !row -> tensor<f32>
    nc.yield %most : tensor<f32>
  }
  return %logits, %terms : !logits, !r
}
