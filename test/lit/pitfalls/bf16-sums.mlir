// 1024 passes each add 1 to a gradient, and one token is looked up 1024 times. A sum in bf16 would
// stop at 256.
// RUN: %{root}/test/tensors write %t.in w=f32:1x1:1 table=f32:2x1:1 ids=i32:1024:1
// RUN: ncc run %s --entry grad --set dtype=bf16 --set micro_batch_size=1 -i %t.in -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines
// RUN: ncc run %s --entry grad --set dtype=bf16 -i %t.in -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines

// CHECK: dtable: 0 1024
// CHECK: dw: 1024

!w = tensor<1x1xf32>
!table = tensor<2x1xf32>
!ids = tensor<1024xi32>
!rows = tensor<1024x1xf32>

func.func private @total(%w: !w, %table: !table, %ids: !ids) -> tensor<f32> {
  %rows = nc.gather %table, %ids : !table, !ids -> !rows
  %y = nc.matmul %rows, %w : !rows, !w -> !rows
  %sum = nc.reduce sum %y axes [0, 1] : !rows -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @grad(%w: !w {nc.name = "w"}, %table: !table {nc.name = "table"},
                %ids: !ids {nc.name = "ids", nc.batch_axis = 0})
    -> (!w {nc.name = "dw"}, !table {nc.name = "dtable"}) {
  %sum, %dw, %dtable = nc.grad @total(%w, %table, %ids) wrt [0, 1]
      : (!w, !table, !ids) -> (tensor<f32>, !w, !table)
  return %dw, %dtable : !w, !table
}
