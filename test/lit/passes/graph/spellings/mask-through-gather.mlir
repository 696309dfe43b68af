// transformers' mask: position_ids[key] <= position_ids[query].
// RUN: ncc %s --remarks -o %t.ncx 2>&1 | FileCheck %s
// RUN: ncc check %s
// CHECK: remark: raise-attention: causal

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.iota axis 0 : tensor<16xi32>
  %1 = nc.iota axis 1 : tensor<1x16xi32>
  %2 = nc.gather %0, %1 : tensor<16xi32>, tensor<1x16xi32> -> tensor<1x16xi32>
  %3 = nc.iota axis 0 : tensor<16x1xi32>
  %4 = nc.gather %0, %3 : tensor<16xi32>, tensor<16x1xi32> -> tensor<16x1xi32>
  %5 = nc.broadcast %2 axes [0, 1] : tensor<1x16xi32> -> tensor<16x16xi32>
  %6 = nc.broadcast %4 axes [0, 1] : tensor<16x1xi32> -> tensor<16x16xi32>
  %7 = nc.compare le %5, %6 : tensor<16x16xi32>
  %8 = nc.transpose %k order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %9 = nc.matmul %q, %8 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %10 = nc.broadcast %7 axes [2, 3] : tensor<16x16xi1> -> tensor<2x2x16x16xi1>
  %11 = nc.constant dense<0xFF800000> : tensor<2x2x16x16xf32>
  %12 = nc.select %10, %9, %11 : tensor<2x2x16x16xf32>
  %13 = nc.reduce max %12 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %14 = nc.reshape %13 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %15 = nc.stop_gradient %14 : tensor<2x2x16x1xf32>
  %16 = nc.broadcast %15 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %17 = nc.sub %12, %16 : tensor<2x2x16x16xf32>
  %18 = nc.exp %17 : tensor<2x2x16x16xf32>
  %19 = nc.reduce sum %18 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %20 = nc.reshape %19 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %21 = nc.broadcast %20 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %22 = nc.div %18, %21 : tensor<2x2x16x16xf32>
  %23 = nc.matmul %22, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %23 : tensor<2x2x16x8xf32>
}
