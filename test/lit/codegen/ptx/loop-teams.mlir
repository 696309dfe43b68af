// A GPU runs the trips of all teams one after another.
// RUN: ncc %s --target cuda -o %t.ncx
// RUN: %{root}/test/tensors write %t.in x=f32:8:i
// RUN: ncc-run run %t.ncx --entry f -i %t.in -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines

// RUN: sed 's/4 teams 1/4 teams 2/' %s > %t.mlir
// RUN: not ncc %t.mlir --target cuda -o %t.ncx 2>&1 | FileCheck %s --check-prefix TOTALS
// TOTALS: has totals for several teams

// CHECK: squares: 0 1 4 9 16 25 36 49
// CHECK: total: 56 84
func.func @f(%x: tensor<8xf32> {nc.name = "x"})
    -> (tensor<2xf32> {nc.name = "total"}, tensor<8xf32> {nc.name = "squares"}) {
  %r:2 = nc.loop(%x) trips 4 teams 1 sums 1 : (tensor<8xf32>) -> (tensor<2xf32>, tensor<8xf32>) {
  ^bb0(%slice: tensor<2xf32>, %total: tensor<2xf32>):
    %squares = nc.loop(%slice) trips 2 teams 2 sums 0 : (tensor<2xf32>) -> tensor<2xf32> {
    ^bb0(%one: tensor<1xf32>):
      %square = nc.mul %one, %one : tensor<1xf32>
      nc.yield %square : tensor<1xf32>
    }
    %sum = nc.add %total, %squares : tensor<2xf32>
    nc.yield %sum, %squares : tensor<2xf32>, tensor<2xf32>
  }
  return %r#0, %r#1 : tensor<2xf32>, tensor<8xf32>
}
