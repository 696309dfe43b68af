// A view that the entry returns reads a value whose kernel is launched further down.
// RUN: ncc-opt %s --nc-fuse | FileCheck %s
// RUN: ncc check %s

// CHECK-LABEL: @view_and_sum
// CHECK-NEXT:    %[[BOTH:.*]]:2 = nc.launch
// CHECK-NEXT:    nc.reshape %[[BOTH]]#0
func.func @view_and_sum(%x: tensor<128xf32>) -> (tensor<2x64xf32>, tensor<f32>) {
  %y = nc.exp %x : tensor<128xf32>
  %view = nc.reshape %y : tensor<128xf32> -> tensor<2x64xf32>
  %sum = nc.reduce sum %y axes [0] : tensor<128xf32> -> tensor<f32>
  return %view, %sum : tensor<2x64xf32>, tensor<f32>
}
