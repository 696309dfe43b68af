// Dropout on the weights: the default of GPT-2, BERT and T5.
// RUN: ncc-opt %s --nc-simplify --nc-raise | ncc-opt | FileCheck %s --implicit-check-not=nc.matmul
// RUN: ncc check %s --remarks 2>&1 | FileCheck %s --check-prefix=REMARK
// CHECK: nc.random_at
// REMARK: raise-attention: causal, reads 3 tensors, with a gate
// REMARK: 1 entry matches the reference

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>, %seed: tensor<i32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.iota axis 1 : tensor<16x16xi32>
  %1 = nc.iota axis 0 : tensor<16x16xi32>
  %2 = nc.compare le %0, %1 : tensor<16x16xi32>
  %3 = nc.transpose %k order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %4 = nc.matmul %q, %3 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %5 = nc.broadcast %2 axes [2, 3] : tensor<16x16xi1> -> tensor<2x2x16x16xi1>
  %6 = nc.constant dense<0xFF800000> : tensor<2x2x16x16xf32>
  %7 = nc.select %5, %4, %6 : tensor<2x2x16x16xf32>
  %8 = nc.reduce max %7 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %9 = nc.reshape %8 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %10 = nc.stop_gradient %9 : tensor<2x2x16x1xf32>
  %11 = nc.broadcast %10 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %12 = nc.sub %7, %11 : tensor<2x2x16x16xf32>
  %13 = nc.exp %12 : tensor<2x2x16x16xf32>
  %14 = nc.reduce sum %13 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %15 = nc.reshape %14 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %16 = nc.broadcast %15 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %17 = nc.div %13, %16 : tensor<2x2x16x16xf32>
  %18 = nc.constant dense<0> : tensor<i32>
  %19 = nc.random %seed, %18 : tensor<i32>, tensor<i32> -> tensor<2x2x16x16xf32>
  %20 = nc.constant dense<1.000000000e-01> : tensor<2x2x16x16xf32>
  %21 = nc.compare gt %19, %20 : tensor<2x2x16x16xf32>
  %22 = nc.constant dense<9.000000000e-01> : tensor<2x2x16x16xf32>
  %23 = nc.div %17, %22 : tensor<2x2x16x16xf32>
  %24 = nc.constant dense<0.000000000e+00> : tensor<2x2x16x16xf32>
  %25 = nc.select %21, %23, %24 : tensor<2x2x16x16xf32>
  %26 = nc.matmul %25, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %26 : tensor<2x2x16x8xf32>
}
