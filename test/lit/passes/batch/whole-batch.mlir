// Where rows interact the batch stays whole, and a micro_batch_size below it is refused.
// RUN: ncc-opt %s --nc-split-batch='memory-budget=1 remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc check %s --memory-budget 1 --threads 2
// RUN: ncc %s --set micro_batch_size=5 -o %t.ncx

// DEFINE: %{split} = not ncc %s --set micro_batch_size=2 -o %t.ncx --entry
// RUN: %{split} rows_interact 2>&1 | FileCheck %s --check-prefix=REFUSED -DWHY='nc.slice mixes rows'
// RUN: %{split} batch_norm 2>&1 | FileCheck %s --check-prefix=REFUSED -DWHY='nc.matmul leads to a sum'
// RUN: %{split} read_inside_a_loop 2>&1 | FileCheck %s --check-prefix=REFUSED -DWHY='nc.loop is a loop'
// REFUSED: whole-batch.mlir:{{.*}} error: micro_batch_size=2 cannot be honoured in @{{.*}}: [[WHY]]

!w = tensor<3x3xf32>
!odd = tensor<5x3xf32>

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
