// GPT-NeoX turns only the first columns of a head.
// RUN: ncc %s --remarks -o %t.ncx 2>&1 | FileCheck %s
// RUN: ncc check %s
// CHECK: remark: raise-rope: 16 positions

func.func @f(%q: tensor<2x2x16x8xf32>, %c: tensor<16x2xf32>, %s: tensor<16x2xf32>) -> (tensor<2x2x16x8xf32>) {
  %0 = nc.slice %q axis 3 from 0 : tensor<2x2x16x8xf32> -> tensor<2x2x16x4xf32>
  %1 = nc.concat %c, %c axis 1 : tensor<16x2xf32>, tensor<16x2xf32> -> tensor<16x4xf32>
  %2 = nc.broadcast %1 axes [2, 3] : tensor<16x4xf32> -> tensor<2x2x16x4xf32>
  %3 = nc.mul %0, %2 : tensor<2x2x16x4xf32>
  %4 = nc.slice %0 axis 3 from 2 : tensor<2x2x16x4xf32> -> tensor<2x2x16x2xf32>
  %5 = nc.neg %4 : tensor<2x2x16x2xf32>
  %6 = nc.slice %0 axis 3 from 0 : tensor<2x2x16x4xf32> -> tensor<2x2x16x2xf32>
  %7 = nc.concat %5, %6 axis 3 : tensor<2x2x16x2xf32>, tensor<2x2x16x2xf32> -> tensor<2x2x16x4xf32>
  %8 = nc.concat %s, %s axis 1 : tensor<16x2xf32>, tensor<16x2xf32> -> tensor<16x4xf32>
  %9 = nc.broadcast %8 axes [2, 3] : tensor<16x4xf32> -> tensor<2x2x16x4xf32>
  %10 = nc.mul %7, %9 : tensor<2x2x16x4xf32>
  %11 = nc.add %3, %10 : tensor<2x2x16x4xf32>
  %12 = nc.slice %q axis 3 from 4 : tensor<2x2x16x8xf32> -> tensor<2x2x16x4xf32>
  %13 = nc.concat %11, %12 axis 3 : tensor<2x2x16x4xf32>, tensor<2x2x16x4xf32> -> tensor<2x2x16x8xf32>
  return %13 : tensor<2x2x16x8xf32>
}
