// T5: a learned bias on the scores.
// RUN: ncc-opt %s --nc-simplify --nc-raise | ncc-opt | FileCheck %s --implicit-check-not=nc.matmul
// RUN: ncc check %s --remarks 2>&1 | FileCheck %s --check-prefix=REMARK
// CHECK: nc.attention {{.*}} captures(%{{[0-9]+}}) unguarded : ({{.*}}, tensor<1x2x16x16xf32>)
// REMARK: raise-attention: not causal, reads 1 tensor
// REMARK: 1 entry matches the reference

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>, %bias: tensor<2x16x16xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.transpose %k order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %1 = nc.matmul %q, %0 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %2 = nc.broadcast %bias axes [1, 2, 3] : tensor<2x16x16xf32> -> tensor<2x2x16x16xf32>
  %3 = nc.add %1, %2 : tensor<2x2x16x16xf32>
  %4 = nc.reduce max %3 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %5 = nc.reshape %4 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %6 = nc.stop_gradient %5 : tensor<2x2x16x1xf32>
  %7 = nc.broadcast %6 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %8 = nc.sub %3, %7 : tensor<2x2x16x16xf32>
  %9 = nc.exp %8 : tensor<2x2x16x16xf32>
  %10 = nc.reduce sum %9 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %11 = nc.reshape %10 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %12 = nc.broadcast %11 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %13 = nc.div %9, %12 : tensor<2x2x16x16xf32>
  %14 = nc.matmul %13, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %14 : tensor<2x2x16x8xf32>
}
