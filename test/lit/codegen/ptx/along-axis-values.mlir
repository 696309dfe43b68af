// RUN: ncc run %s --entry f --target reference -o %t.reference
// RUN: %{root}/test/tensors show %t.reference | FileCheck %s --match-full-lines
// RUN: ncc run %s --entry f -o %t.cpu
// RUN: %{root}/test/tensors show %t.cpu | FileCheck %s --match-full-lines
// RUN: ncc check %s --target cuda

!m = tensor<2x3xf32>
!picks = tensor<2x2xi32>
!long = tensor<300xi32>

func.func @f() -> (!m, !m, tensor<2x2xf32>, !m, tensor<9xi32>, tensor<3xi32>, tensor<3xi32>, !m, !m) {
  %x = nc.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : !m
  // CHECK: result0: 1 3 6 10 30 60
  %0 = nc.cumsum %x axis 1 : !m
  // CHECK: result1: 11 22 33 10 20 30
  %1 = nc.cumsum %x axis 0 reverse : !m

  // Indices are clamped.
  %picks = nc.constant dense<[[2, -5], [7, 2]]> : !picks
  // CHECK: result2: 3 1 30 30
  %2 = nc.take %x, %picks axis 1 : !m, !picks -> tensor<2x2xf32>
  // CHECK: result3: 2 2 6 10 20 90
  %3 = nc.scatter %x, %picks, %2 axis 1 : !m, !picks, tensor<2x2xf32>

  // -inf, -0, 2, NaN, 0, inf, -NaN, 2, -3: NaNs come first, and the two zeros are a tie.
  %odd = nc.constant dense<[0xFF800000, -0.0, 2.0, 0x7FC00000, 0.0, 0x7F800000, 0xFFC00001, 2.0, -3.0]> : tensor<9xf32>
  // CHECK: result4: 3 6 5 2 7 1 4 8 0
  %4 = nc.topk %odd : tensor<9xf32> -> tensor<9xi32>
  %least = nc.constant dense<-2147483648> : !long
  // CHECK: result5: 0 1 2
  %5 = nc.topk %least : !long -> tensor<3xi32>

  // Three levels of blocks.
  %positions = nc.iota axis 0 : !long
  %sums = nc.cumsum %positions axis 0 : !long
  // CHECK: result6: 32640 32896 33153
  %6 = nc.slice %sums axis 0 from 255 : !long -> tensor<3xi32>

  // An infinity spoils only the sums that hold it.
  %spike = nc.constant dense<[[1.0, 0x7F800000, 3.0], [1.0, 1.0, 1.0]]> : !m
  // CHECK: result7: 1 inf inf 1 2 3
  %7 = nc.cumsum %spike axis 1 : !m
  %rows = nc.constant dense<[[1.0, 1.0, 4.0], [7.0, 7.0, 7.0]]> : !m
  // CHECK: result8: -0.5 -0.5 1 0 0 0
  %8 = nc.layer_norm %rows eps 2.0 : !m
  return %0, %1, %2, %3, %4, %5, %6, %7, %8
      : !m, !m, tensor<2x2xf32>, !m, tensor<9xi32>, tensor<3xi32>, tensor<3xi32>, !m, !m
}
