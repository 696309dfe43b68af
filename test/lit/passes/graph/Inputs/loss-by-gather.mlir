// A lookup of the targets in the flattened log-probabilities.
func.func @f(%x: tensor<8x16xf32>, %w: tensor<16x32xf32>, %t: tensor<8xi32> {nc.range = array<i64: 0, 32>}) -> (tensor<8xf32>) {
  %0 = nc.matmul %x, %w : tensor<8x16xf32>, tensor<16x32xf32> -> tensor<8x32xf32>
  %1 = nc.reduce max %0 axes [1] : tensor<8x32xf32> -> tensor<8xf32>
  %2 = nc.reshape %1 : tensor<8xf32> -> tensor<8x1xf32>
  %3 = nc.stop_gradient %2 : tensor<8x1xf32>
  %4 = nc.broadcast %3 axes [0, 1] : tensor<8x1xf32> -> tensor<8x32xf32>
  %5 = nc.sub %0, %4 : tensor<8x32xf32>
  %6 = nc.exp %5 : tensor<8x32xf32>
  %7 = nc.reduce sum %6 axes [1] : tensor<8x32xf32> -> tensor<8xf32>
  %8 = nc.reshape %7 : tensor<8xf32> -> tensor<8x1xf32>
  %9 = nc.log %8 : tensor<8x1xf32>
  %10 = nc.broadcast %9 axes [0, 1] : tensor<8x1xf32> -> tensor<8x32xf32>
  %11 = nc.sub %5, %10 : tensor<8x32xf32>
  %12 = nc.reshape %11 : tensor<8x32xf32> -> tensor<256xf32>
  %13 = nc.iota axis 0 : tensor<8xi32>
  %14 = nc.constant dense<32> : tensor<8xi32>
  %15 = nc.mul %13, %14 : tensor<8xi32>
  %16 = nc.add %15, %t : tensor<8xi32>
  %17 = nc.gather %12, %16 : tensor<256xf32>, tensor<8xi32> -> tensor<8xf32>
  %18 = nc.neg %17 : tensor<8xf32>
  return %18 : tensor<8xf32>
}
