// transformers' position_ids[arange(batch), i].
// RUN: ncc-opt %s --nc-resize-batch | FileCheck %s
// RUN: ncc check %s --entry forward --set batch_size=1
// CHECK: return {{.*}} : tensor<1x16x256xf32>

func.func @forward(%e: tensor<256x256xf32> {nc.name = "e", nc.role = "parameter"}, %tokens: tensor<2x16xi32> {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1, nc.range = array<i64: 0, 256>}) -> (tensor<2x16x256xf32> {nc.name = "logits", nc.batch_axis = 0, nc.time_axis = 1}) {
  %0 = nc.gather %e, %tokens : tensor<256x256xf32>, tensor<2x16xi32> -> tensor<2x16x256xf32>
  %1 = nc.iota axis 1 : tensor<2x16xi32>
  %2 = nc.reshape %1 : tensor<2x16xi32> -> tensor<32xi32>
  %3 = nc.iota axis 0 : tensor<2x1xi32>
  %4 = nc.constant dense<16> : tensor<2x1xi32>
  %5 = nc.mul %3, %4 : tensor<2x1xi32>
  %6 = nc.iota axis 1 : tensor<1x16xi32>
  %7 = nc.broadcast %5 axes [0, 1] : tensor<2x1xi32> -> tensor<2x16xi32>
  %8 = nc.broadcast %6 axes [0, 1] : tensor<1x16xi32> -> tensor<2x16xi32>
  %9 = nc.add %7, %8 : tensor<2x16xi32>
  %10 = nc.gather %2, %9 : tensor<32xi32>, tensor<2x16xi32> -> tensor<2x16xi32>
  %11 = nc.convert %10 : tensor<2x16xi32> -> tensor<2x16xf32>
  %12 = nc.reshape %11 : tensor<2x16xf32> -> tensor<2x16x1xf32>
  %13 = nc.broadcast %12 axes [0, 1, 2] : tensor<2x16x1xf32> -> tensor<2x16x256xf32>
  %14 = nc.add %0, %13 : tensor<2x16x256xf32>
  return %14 : tensor<2x16x256xf32>
}
