// RUN: ncc-opt %s --nc-precision=reads=bf16 | FileCheck %s
// RUN: ncc-opt %s --nc-precision | not grep bf16
// RUN: not ncc-opt %s --nc-precision=reads=f16 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: ncc check %s --set dtype=bf16

// UNKNOWN: error: matmuls read f32 or bf16, not 'f16'

!m = tensor<5x5xf32>
!x = tensor<1x5x1x5xf32>

// CHECK-LABEL: @readers
// CHECK:         nc.matmul {{.*}} reads bf16
// CHECK:         nc.attention {{.*}} reads bf16
// CHECK:         nc.linear_cross_entropy {{.*}} reads bf16
func.func @readers(%a: !m, %x: !x, %targets: tensor<5xi32>) -> (!m, !x, tensor<5xf32>) {
  %product = nc.matmul %a, %a : !m, !m -> !m
  %y, %lse = nc.attention %x, %x, %x : (!x, !x, !x) -> (!x, tensor<1x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  %losses = nc.linear_cross_entropy %a, %a, %targets classes 5
      : (!m, !m, tensor<5xi32>) -> tensor<5xf32> logit {
  ^bb0(%logit: tensor<f32>):
    nc.yield %logit : tensor<f32>
  }
  return %product, %y, %losses : !m, !x, tensor<5xf32>
}

// CHECK-LABEL: @table
// CHECK-NOT:     bf16
func.func @table() -> !m {
  %table = nc.table : !m {
    %a = nc.iota axis 0 : tensor<5x1xf32>
    %b = nc.iota axis 1 : tensor<1x5xf32>
    %product = nc.matmul %a, %b : tensor<5x1xf32>, tensor<1x5xf32> -> !m
    nc.yield %product : !m
  }
  return %table : !m
}
