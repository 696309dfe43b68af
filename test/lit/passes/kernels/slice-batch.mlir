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

// CHECK-LABEL: @rows_interact
// CHECK-NOT:     nc.loop
func.func @rows_interact(%x: !odd {nc.batch_axis = 0}) -> !odd {
  // expected-remark@+1 {{slice-batch declined: nc.shift mixes rows, so the batch stays whole}}
  %y = nc.shift %x axis 0 : !odd
  return %y : !odd
}

func.func @batch_norm(%x: !odd {nc.batch_axis = 0}, %w: !w) -> !odd {
  // expected-remark@+1 {{slice-batch declined: nc.matmul leads to a sum over the batch that later rows read}}
  %y = nc.matmul %x, %w : !odd, !w -> !odd
  %sum = nc.reduce sum %y axes [0] : !odd -> tensor<3xf32>
  %sums = nc.broadcast %sum axes [1] : tensor<3xf32> -> !odd
  %centred = nc.sub %y, %sums : !odd
  return %centred : !odd
}

// CHECK-LABEL: @read_inside_a_loop
func.func @read_inside_a_loop(%x: !odd {nc.batch_axis = 0}, %w: !w) -> !odd {
  %y = nc.matmul %x, %w : !odd, !w -> !odd
  // expected-remark@+1 {{slice-batch declined: nc.loop is a loop already}}
  %sum = nc.loop(%w) trips 3 teams 1 sums 1 : (!w) -> !odd {
  ^bb0(%row: tensor<1x3xf32>, %total: !odd):
    %next = nc.add %total, %y : !odd
    nc.yield %next : !odd
  }
  return %sum : !odd
}
