// torch's own decomposition of SDPA: where(all(s == -inf), 0, softmax(s)).
// RUN: ncc-opt %s --nc-simplify --nc-raise | ncc-opt | FileCheck %s --implicit-check-not=nc.matmul
// RUN: ncc check %s --remarks 2>&1 | FileCheck %s --check-prefix=REMARK
// CHECK: nc.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} causal :
// REMARK: raise-attention: causal{{$}}
// REMARK: 1 entry matches the reference

func.func @f(%q: tensor<2x2x16x8xf32>, %k: tensor<2x2x16x8xf32>, %v: tensor<2x2x16x8xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.iota axis 1 : tensor<16x16xi32>
  %1 = nc.iota axis 0 : tensor<16x16xi32>
  %2 = nc.compare le %0, %1 : tensor<16x16xi32>
  %3 = nc.transpose %k order [0, 1, 3, 2] : tensor<2x2x16x8xf32> -> tensor<2x2x8x16xf32>
  %4 = nc.matmul %q, %3 : tensor<2x2x16x8xf32>, tensor<2x2x8x16xf32> -> tensor<2x2x16x16xf32>
  %5 = nc.broadcast %2 axes [2, 3] : tensor<16x16xi1> -> tensor<2x2x16x16xi1>
  %6 = nc.constant dense<0xFF800000> : tensor<2x2x16x16xf32>
  %7 = nc.select %5, %4, %6 : tensor<2x2x16x16xf32>
  %8 = nc.constant dense<0xFF800000> : tensor<2x2x16x16xf32>
  %9 = nc.compare ne %7, %8 : tensor<2x2x16x16xf32>
  %10 = nc.convert %9 : tensor<2x2x16x16xi1> -> tensor<2x2x16x16xi32>
  %11 = nc.reduce max %10 axes [3] : tensor<2x2x16x16xi32> -> tensor<2x2x16xi32>
  %12 = nc.reshape %11 : tensor<2x2x16xi32> -> tensor<2x2x16x1xi32>
  %13 = nc.convert %12 : tensor<2x2x16x1xi32> -> tensor<2x2x16x1xi1>
  %14 = nc.not %13 : tensor<2x2x16x1xi1>
  %15 = nc.reduce max %7 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %16 = nc.reshape %15 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %17 = nc.stop_gradient %16 : tensor<2x2x16x1xf32>
  %18 = nc.broadcast %17 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %19 = nc.sub %7, %18 : tensor<2x2x16x16xf32>
  %20 = nc.exp %19 : tensor<2x2x16x16xf32>
  %21 = nc.reduce sum %20 axes [3] : tensor<2x2x16x16xf32> -> tensor<2x2x16xf32>
  %22 = nc.reshape %21 : tensor<2x2x16xf32> -> tensor<2x2x16x1xf32>
  %23 = nc.broadcast %22 axes [0, 1, 2, 3] : tensor<2x2x16x1xf32> -> tensor<2x2x16x16xf32>
  %24 = nc.div %20, %23 : tensor<2x2x16x16xf32>
  %25 = nc.broadcast %14 axes [0, 1, 2, 3] : tensor<2x2x16x1xi1> -> tensor<2x2x16x16xi1>
  %26 = nc.constant dense<0.000000000e+00> : tensor<2x2x16x16xf32>
  %27 = nc.select %25, %26, %24 : tensor<2x2x16x16xf32>
  %28 = nc.matmul %27, %v : tensor<2x2x16x16xf32>, tensor<2x2x16x8xf32> -> tensor<2x2x16x8xf32>
  return %28 : tensor<2x2x16x8xf32>
}
