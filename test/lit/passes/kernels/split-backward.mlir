// RUN: ncc-opt %s --nc-split-backward --split-input-file --verify-diagnostics | FileCheck %s

!m = tensor<8x8xf32>
!mask = tensor<8x8xi1>

// CHECK-LABEL: func.func @f(
// CHECK-SAME:    "x"
// CHECK-SAME:    "seed"
// CHECK-NOT:     "g"
// CHECK-SAME:    -> (tensor<64xf32> {nc.name = "y"}, tensor<8x8xf32> {nc.name = "saved.0"}) {
// CHECK:         %[[H:.*]] = nc.matmul
// CHECK-NOT:     nc.matmul
// CHECK:         return %{{.*}}, %[[H]] :

// The view and the mask are built again, and the result is not saved a second time.
// CHECK-LABEL: func.func @f_backward(
// CHECK-SAME:    "g"
// CHECK-SAME:    tensor<64xf32> {nc.name = "y"}
// CHECK-SAME:    "seed"
// CHECK-SAME:    "saved.0"
// CHECK-NOT:     "x"
// CHECK-SAME:    -> (tensor<8x8xf32> {nc.name = "dx"})
// CHECK-NOT:     nc.exp
// CHECK:         nc.random
// CHECK:         nc.transpose
// CHECK:         nc.matmul
// CHECK-NEXT:    return
func.func @f(%x: !m {nc.name = "x"}, %seed: tensor<i32> {nc.name = "seed"}, %g: !m {nc.name = "g"})
    -> (tensor<64xf32> {nc.name = "y"}, !m {nc.name = "dx"}) attributes {nc.forward_results = 1} {
  %h = nc.matmul %x, %x : !m, !m -> !m
  %flipped = nc.transpose %h order [1, 0] : !m -> !m
  %noise = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !m
  %half = nc.constant dense<0.5> : !m
  %keeps = nc.compare lt %noise, %half : !m
  %kept = nc.select %keeps, %flipped, %half : !m
  %power = nc.exp %kept : !m
  %y = nc.reshape %power : !m -> tensor<64xf32>
  %dkept = nc.mul %g, %power : !m
  %dflipped = nc.select %keeps, %dkept, %half : !m
  %dx = nc.matmul %dflipped, %flipped : !m, !m -> !m
  return %y, %dx : tensor<64xf32>, !m
}

// -----

// expected-error@+1 {{nc.forward_results must count some but not all of the results}}
func.func @f(%x: tensor<f32>) -> tensor<f32> attributes {nc.forward_results = 1} {
  return %x : tensor<f32>
}
