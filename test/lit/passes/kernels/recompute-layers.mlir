// RUN: ncc-opt %s --nc-inline --nc-autodiff --nc-recompute-layers='budget-bytes=1 remarks' 2>%t.log \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix REMARK < %t.log
// RUN: ncc check %s --memory-budget 1

// It does nothing where all fits, be that a budget or the device's memory.
// RUN: ncc-opt %s --nc-inline --nc-autodiff -o %t.mlir
// RUN: ncc-opt %t.mlir --nc-recompute-layers=budget-bytes=1000000 | diff - %t.mlir
// RUN: ncc-opt %t.mlir --nc-recompute-layers=device-bytes=1000000 | diff - %t.mlir
// RUN: ncc-opt %t.mlir --nc-recompute-layers='budget-bytes=1 disable=recompute-layers' | diff - %t.mlir
// RUN: ncc-opt %t.mlir --nc-recompute-layers='device-bytes=500000 remarks' 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix DEVICE

// REMARK: remark: recompute-layers: 65.5 kB of matmul are dropped, and computed again
// REMARK: remark: recompute-layers: the activations of a pass take {{.*}} cut into 4 layers
// REMARK: warning: the activations of @grad take {{.*}} even with layers recomputed, which is more than the memory budget of 1 bytes

// DEVICE:     remark: recompute-layers: the activations {{.*}} that the device has left
// DEVICE-NOT: warning

!x = tensor<256x8xf32>
!h = tensor<256x64xf32>
!up = tensor<8x64xf32>
!down = tensor<64x8xf32>

func.func private @layer(%x: !x, %up: !up, %down: !down, %seed: tensor<i32>) -> !x {
  %h = nc.matmul %x, %up : !x, !up -> !h
  %noise = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !h
  %bent = nc.tanh %h : !h
  %noisy = nc.mul %bent, %noise : !h
  %y = nc.matmul %noisy, %down : !h, !down -> !x
  %sum = nc.add %x, %y : !x
  return %sum : !x
}

func.func private @loss(%x: !x, %up: !up, %down: !down, %seed: tensor<i32>) -> tensor<f32> {
  %0 = func.call @layer(%x, %up, %down, %seed) : (!x, !up, !down, tensor<i32>) -> !x
  %1 = func.call @layer(%0, %up, %down, %seed) : (!x, !up, !down, tensor<i32>) -> !x
  %2 = func.call @layer(%1, %up, %down, %seed) : (!x, !up, !down, tensor<i32>) -> !x
  %3 = func.call @layer(%2, %up, %down, %seed) : (!x, !up, !down, tensor<i32>) -> !x
  %loss = nc.reduce sum %3 axes [0, 1] : !x -> tensor<f32>
  return %loss : tensor<f32>
}

// The first layer is built again last, from the arguments, and without its second matmul.
// CHECK-LABEL: @grad
// CHECK:       nc.matmul %arg0, %arg1 :
// CHECK:       nc.matmul %arg0, %arg1 {nc.backward}
// CHECK-NOT:   nc.matmul %{{.*}}, %arg2
func.func @grad(%x: !x, %up: !up {nc.role = "parameter"}, %down: !down {nc.role = "parameter"},
                %seed: tensor<i32>) -> (tensor<f32>, !up, !down) {
  %loss, %dup, %ddown = nc.grad @loss(%x, %up, %down, %seed) wrt [1, 2]
      : (!x, !up, !down, tensor<i32>) -> (tensor<f32>, !up, !down)
  return %loss, %dup, %ddown : tensor<f32>, !up, !down
}
