// RUN: ncc check %s
// RUN: ncc check %s --target cuda
// RUN: env PTXSIM_ARCH=sm_90a ncc check %s --target cuda
// RUN: ncc-opt %s --nc-decompose --nc-fuse=extras | FileCheck %s
// RUN: ncc-opt %s --nc-decompose --nc-fuse | FileCheck %s --check-prefix APART

// CHECK-LABEL: @product
// CHECK-COUNT-1: nc.launch
// CHECK-NEXT:  return
// APART-LABEL: @product
// APART-COUNT-2: nc.launch
func.func @product(%a: tensor<200x64xf32>, %b: tensor<64x136xf32>) -> (tensor<200x136xf32>, tensor<f32>) {
  %p = nc.matmul %a, %b reads bf16 : tensor<200x64xf32>, tensor<64x136xf32> -> tensor<200x136xf32>
  %y = nc.mul %p, %p : tensor<200x136xf32>
  %sizes = nc.abs %y : tensor<200x136xf32>
  %most = nc.reduce max %sizes axes [0, 1] : tensor<200x136xf32> -> tensor<f32>
  return %y, %most : tensor<200x136xf32>, tensor<f32>
}

// CHECK-LABEL: @norm
// CHECK-COUNT-1: nc.launch
// CHECK-NEXT:  return
func.func @norm(%x: tensor<37x99xf32>) -> (tensor<37x99xf32>, tensor<f32>) {
  %y = nc.rms_norm %x eps 1.0e-6 : tensor<37x99xf32>
  %sizes = nc.abs %y : tensor<37x99xf32>
  %most = nc.reduce max %sizes axes [0, 1] : tensor<37x99xf32> -> tensor<f32>
  return %y, %most : tensor<37x99xf32>, tensor<f32>
}

// So many warps that their parts are folded in two steps.
func.func @long(%x: tensor<263001xf32>) -> tensor<f32> {
  %sizes = nc.abs %x : tensor<263001xf32>
  %most = nc.reduce max %sizes axes [0] : tensor<263001xf32> -> tensor<f32>
  return %most : tensor<f32>
}

// Beside sums of columns, and with a reader of its own.
func.func @beside(%x: tensor<203x96xf32>) -> (tensor<203x96xf32>, tensor<96xf32>) {
  %y = nc.tanh %x : tensor<203x96xf32>
  %sums = nc.reduce sum %y axes [0] : tensor<203x96xf32> -> tensor<96xf32>
  %sizes = nc.abs %y : tensor<203x96xf32>
  %most = nc.reduce max %sizes axes [0, 1] : tensor<203x96xf32> -> tensor<f32>
  %all = nc.broadcast %most axes [] : tensor<f32> -> tensor<203x96xf32>
  %scaled = nc.div %y, %all : tensor<203x96xf32>
  return %scaled, %sums : tensor<203x96xf32>, tensor<96xf32>
}
