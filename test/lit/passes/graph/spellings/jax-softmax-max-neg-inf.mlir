// jax.nn.softmax starts its maximum from minus infinity.
// RUN: ncc %s --remarks -o %t.ncx 2>&1 | FileCheck %s
// RUN: ncc check %s
// CHECK: remark: raise-attention: causal

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.iota axis 1 : tensor<16x16xi32>
  %1 = nc.iota axis 0 : tensor<16x16xi32>
  %2 = nc.compare le %0, %1 : tensor<16x16xi32>
  %3 = nc.transpose %k order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %4 = nc.matmul %q, %3 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %5 = nc.broadcast %2 axes [2, 3] : tensor<16x16xi1> -> tensor<2x2x16x16xi1>
  %6 = nc.constant dense<-1.000000000e+09> : tensor<2x2x16x16xf32>
  %7 = nc.select %5, %4, %6 : tensor<2x2x16x16xf32>
  %8 = nc.reduce max %7 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %9 = nc.reshape %8 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %10 = nc.constant dense<0xFF800000> : tensor<2x2x16x1xf32>
  %11 = nc.max %10, %9 : tensor<2x2x16x1xf32>
  %12 = nc.stop_gradient %11 : tensor<2x2x16x1xf32>
  %13 = nc.broadcast %12 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %14 = nc.sub %7, %13 : tensor<2x2x16x16xf32>
  %15 = nc.exp %14 : tensor<2x2x16x16xf32>
  %16 = nc.reduce sum %15 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %17 = nc.reshape %16 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %18 = nc.broadcast %17 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %19 = nc.div %15, %18 : tensor<2x2x16x16xf32>
  %20 = nc.matmul %19, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %20 : tensor<2x2x16x8xf32>
}
