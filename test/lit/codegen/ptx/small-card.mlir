// The budget holds all 64 rows, but the weight and its gradient may leave room for fewer.
// DEFINE: %{split} = ncc-opt %s --nc-inline --nc-autodiff --nc-decompose
// RUN: %{split} --nc-split-batch='memory-budget=4000000 device-bytes=20000000' \
// RUN:   | FileCheck %s --check-prefix ROOMY --implicit-check-not nc.loop
// RUN: %{split} --nc-split-batch='memory-budget=4000000 device-bytes=10900000' | FileCheck %s
// ROOMY: nc.matmul {{.*}} -> tensor<64x1024xf32>
// CHECK: nc.loop
// CHECK: nc.matmul {{.*}} -> tensor<{{8|16|32}}x1024xf32>

!x = tensor<64x1024xf32>
!w = tensor<1024x1024xf32>

func.func private @loss(%w: !w, %x: !x) -> tensor<f32> {
  %y = nc.matmul %x, %w : !x, !w -> !x
  %squares = nc.mul %y, %y : !x
  %loss = nc.reduce sum %squares axes [0, 1] : !x -> tensor<f32>
  return %loss : tensor<f32>
}

func.func @grad(%w: !w, %x: !x {nc.batch_axis = 0}) -> (tensor<f32>, !w) {
  %loss, %dw = nc.grad @loss(%w, %x) wrt [0] : (!w, !x) -> (tensor<f32>, !w)
  return %loss, %dw : tensor<f32>, !w
}
