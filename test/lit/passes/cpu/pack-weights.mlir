// RUN: ncc-opt %s --nc-pack-weights='width=4 remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-pack-weights=disable=pack-weights | not grep nc.pack
// RUN: ncc check %s

!x = tensor<6x3xf32>
!slice = tensor<3x3xf32>
!w = tensor<3x7xf32>

// CHECK-LABEL: @before_the_loop
// CHECK-NEXT:    nc.pack %arg1 : tensor<3x7xf32> -> tensor<2x3x4x1xf32>
// CHECK:         nc.loop
func.func @before_the_loop(%x: !x, %w: !w) -> tensor<6x7xf32> {
  %y = nc.loop(%x) trips 2 teams 1 sums 0 : (!x) -> tensor<6x7xf32> {
  ^bb0(%rows: !slice):
    // expected-remark@+1 {{pack-weights: packed once for all trips}}
    %product = nc.matmul %rows, %w : !slice, !w -> !w
    nc.yield %product : !w
  }
  return %y : tensor<6x7xf32>
}

// CHECK-LABEL: @rows_enough
// CHECK-NOT:     nc.pack
func.func @rows_enough(%x: tensor<20000x3xf32>, %w: !slice) -> tensor<20000x3xf32> {
  %y = nc.loop(%x) trips 2 teams 1 sums 0 : (tensor<20000x3xf32>) -> tensor<20000x3xf32> {
  ^bb0(%rows: tensor<10000x3xf32>):
    // expected-remark@+1 {{pack-weights declined}}
    %product = nc.matmul %rows, %w : tensor<10000x3xf32>, !slice -> tensor<10000x3xf32>
    nc.yield %product : tensor<10000x3xf32>
  }
  return %y : tensor<20000x3xf32>
}
