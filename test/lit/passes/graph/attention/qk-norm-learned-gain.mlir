// Qwen3: a QK-norm with a learned gain.
// RUN: ncc-opt %s --nc-simplify --nc-raise | ncc-opt | FileCheck %s --implicit-check-not=nc.matmul
// RUN: ncc check %s --remarks 2>&1 | FileCheck %s --check-prefix=REMARK
// CHECK: nc.attention
// REMARK: fuse-qk-norm declined: the op holds no learned gain
// REMARK: fuse-qk-prologue: q is normed
// REMARK: fuse-qk-prologue: k is normed
// REMARK-NOT: stays apart
// REMARK: 1 entry matches the reference

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>, %g: tensor<8xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.rms_norm %q eps 1.0e-6 : tensor<2x2x16x8xf32>
  %1 = nc.broadcast %g axes [3] : tensor<8xf32> -> tensor<2x2x16x8xf32>
  %2 = nc.mul %0, %1 : tensor<2x2x16x8xf32>
  %3 = nc.rms_norm %k eps 1.0e-6 : tensor<2x2x16x8xf32>
  %4 = nc.broadcast %g axes [3] : tensor<8xf32> -> tensor<2x2x16x8xf32>
  %5 = nc.mul %3, %4 : tensor<2x2x16x8xf32>
  %6 = nc.iota axis 1 : tensor<16x16xi32>
  %7 = nc.iota axis 0 : tensor<16x16xi32>
  %8 = nc.compare le %6, %7 : tensor<16x16xi32>
  %9 = nc.transpose %5 order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %10 = nc.matmul %2, %9 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %11 = nc.broadcast %8 axes [2, 3] : tensor<16x16xi1> -> tensor<2x2x16x16xi1>
  %12 = nc.constant dense<0xFF800000> : tensor<2x2x16x16xf32>
  %13 = nc.select %11, %10, %12 : tensor<2x2x16x16xf32>
  %14 = nc.reduce max %13 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %15 = nc.reshape %14 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %16 = nc.stop_gradient %15 : tensor<2x2x16x1xf32>
  %17 = nc.broadcast %16 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %18 = nc.sub %13, %17 : tensor<2x2x16x16xf32>
  %19 = nc.exp %18 : tensor<2x2x16x16xf32>
  %20 = nc.reduce sum %19 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %21 = nc.reshape %20 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %22 = nc.broadcast %21 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %23 = nc.div %19, %22 : tensor<2x2x16x16xf32>
  %24 = nc.matmul %23, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %24 : tensor<2x2x16x8xf32>
}
