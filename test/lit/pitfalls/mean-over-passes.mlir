// One pass counts one token of loss 4, and the other three of loss 2. The mean is 2.5, not 3.
// RUN: %{root}/test/tensors write %t.in w=f32::1 x=f32:2x3:4,9,9,2,2,2 targets=i32:2x3:0,-1,-1,0,0,0
// RUN: ncc run %s --entry grad --set micro_batch_size=1 --remarks -i %t.in -o %t.out 2>&1 | FileCheck %s --check-prefix=SPLIT
// RUN: %{root}/test/tensors show %t.out | FileCheck %s

// SPLIT: slice-batch: 2 rows in slices of 1
// CHECK: dw: 2.5{{$}}
// CHECK: loss: 2.5{{$}}

!s = tensor<f32>
!x = tensor<2x3xf32>
!t = tensor<2x3xi32>

func.func private @mean(%w: !s, %x: !x, %targets: !t) -> !s {
  %first = nc.constant dense<0> : !t
  %counts = nc.compare ge %targets, %first : !t
  %ones = nc.convert %counts : tensor<2x3xi1> -> !x
  %scale = nc.broadcast %w axes [] : !s -> !x
  %losses = nc.mul %x, %scale : !x
  %kept = nc.mul %losses, %ones : !x
  %total = nc.reduce sum %kept axes [0, 1] : !x -> !s
  %count = nc.reduce sum %ones axes [0, 1] : !x -> !s
  %mean = nc.div %total, %count : !s
  return %mean : !s
}

func.func @grad(%w: !s {nc.name = "w", nc.role = "parameter"},
                %x: !x {nc.name = "x", nc.batch_axis = 0},
                %targets: !t {nc.name = "targets", nc.batch_axis = 0})
    -> (!s {nc.name = "loss"}, !s {nc.name = "dw"}) {
  %loss, %dw = nc.grad @mean(%w, %x, %targets) wrt [0] : (!s, !x, !t) -> (!s, !s)
  return %loss, %dw : !s, !s
}
