// nc.pack lays a matrix out in panels of any width, and fills them up with zeros.
// RUN: ncc check %s
// RUN: %{root}/test/tensors write %t.in x=f32:2x6:i
// RUN: ncc run %s --entry narrow -i %t.in -o %t.out && %{root}/test/tensors show %t.out | FileCheck %s

// CHECK: result0: 0 1 2 3 6 7 8 9 4 5 0 0 10 11 0 0{{$}}
func.func @narrow(%x: tensor<2x6xf32> {nc.name = "x"}) -> tensor<2x2x4x1xf32> {
  %panels = nc.pack %x : tensor<2x6xf32> -> tensor<2x2x4x1xf32>
  return %panels : tensor<2x2x4x1xf32>
}

func.func @narrow_pairs(%x: tensor<7x9xf32>) -> tensor<2x4x5x2xf32> {
  %panels = nc.pack %x reads bf16 : tensor<7x9xf32> -> tensor<2x4x5x2xbf16>
  %wide = nc.convert %panels : tensor<2x4x5x2xbf16> -> tensor<2x4x5x2xf32>
  return %wide : tensor<2x4x5x2xf32>
}

func.func @narrow_rounded(%x: tensor<7x9xf32>) -> tensor<9x7x1x1xf32> {
  %panels = nc.pack %x reads bf16 : tensor<7x9xf32> -> tensor<9x7x1x1xf32>
  return %panels : tensor<9x7x1x1xf32>
}

func.func @one_column_left(%x: tensor<3x17xf32>) -> tensor<2x3x16x1xf32> {
  %panels = nc.pack %x : tensor<3x17xf32> -> tensor<2x3x16x1xf32>
  return %panels : tensor<2x3x16x1xf32>
}
