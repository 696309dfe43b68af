// RUN: ncc-opt %s --nc-split-batch='micro-batch=2 remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-split-batch='threads=2 cache-bytes=64 disable=slice-batch' | not grep 'nc.loop(%%arg0)'
// RUN: ncc-opt %s --nc-split-batch='threads=2 cache-bytes=64' | FileCheck %s --check-prefix=TEAMS
// RUN: ncc check %s --set micro_batch_size=2 --threads 2

!w = tensor<3x3xf32>
!even = tensor<64x3xf32>
!odd = tensor<5x3xf32>

// CHECK-LABEL: @sums_and_joins
// CHECK:         nc.loop(%arg0) trips 32 teams 1 sums 1
// CHECK:           nc.matmul {{.*}} -> tensor<2x3xf32>
// TEAMS:         nc.loop(%arg0) trips {{[0-9]+}} teams 2
// expected-remark@+1 {{slice-batch: 64 rows in slices of 2}}
func.func @sums_and_joins(%x: !even {nc.batch_axis = 0}, %w: !w) -> (!even, tensor<3xf32>) {
  %y = nc.matmul %x, %w : !even, !w -> !even
  %sum = nc.reduce sum %y axes [0] : !even -> tensor<3xf32>
  return %y, %sum : !even, tensor<3xf32>
}

// CHECK-LABEL: @one_row_left
// CHECK:         nc.loop({{.*}}) trips 2
// CHECK:         nc.matmul {{.*}} -> tensor<1x3xf32>
// expected-remark@+1 {{slice-batch: 5 rows in slices of 2}}
func.func @one_row_left(%x: !odd {nc.batch_axis = 0}, %w: !w) -> !odd {
  %y = nc.matmul %x, %w : !odd, !w -> !odd
  return %y : !odd
}
