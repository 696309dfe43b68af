// A million terms of 0.1 in each row. Added in order in f32, they would give 100958.
// RUN: ncc run %s --entry f -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines
// CHECK: result0: 100001 100001

!ids = tensor<2000001xi32>
!terms = tensor<2000001xf32>

// Ids outside the table are clamped into it.
func.func @f(%table: tensor<2xf32> {nc.default = 1.0}, %terms: !terms {nc.default = 0.1}) -> tensor<2xf32> {
  %position = nc.iota axis 0 : !ids
  %half = nc.constant dense<1000000> : !ids
  %ids = nc.sub %position, %half : !ids
  %sums = nc.scatter_add %table, %ids, %terms : tensor<2xf32>, !ids, !terms
  return %sums : tensor<2xf32>
}
