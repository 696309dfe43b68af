// nanochat's smear: cat(x[:, :1], x[:, 1:] + x[:, :-1]).
// RUN: ncc-opt %s --nc-raise --nc-resize-batch --nc-derive-decode --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ncc check %t.mlir --entry decode
// CHECK: func.func @decode

func.func @forward(%e: tensor<256x256xf32> {nc.name = "e", nc.role = "parameter"}, %tokens: tensor<2x16xi32> {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1, nc.range = array<i64: 0, 256>}) -> (tensor<2x16x256xf32> {nc.name = "logits", nc.batch_axis = 0, nc.time_axis = 1}) {
  %0 = nc.gather %e, %tokens : tensor<256x256xf32>, tensor<2x16xi32> -> tensor<2x16x256xf32>
  %1 = nc.slice %0 axis 1 from 0 : tensor<2x16x256xf32> -> tensor<2x1x256xf32>
  %2 = nc.slice %0 axis 1 from 1 : tensor<2x16x256xf32> -> tensor<2x15x256xf32>
  %3 = nc.slice %0 axis 1 from 0 : tensor<2x16x256xf32> -> tensor<2x15x256xf32>
  %4 = nc.add %2, %3 : tensor<2x15x256xf32>
  %5 = nc.concat %1, %4 axis 1 : tensor<2x1x256xf32>, tensor<2x15x256xf32> -> tensor<2x16x256xf32>
  return %5 : tensor<2x16x256xf32>
}
