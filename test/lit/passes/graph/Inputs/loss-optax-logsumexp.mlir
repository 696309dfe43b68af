// optax's cross-entropy, which guards its maximum against infinities.
func.func @f(%x: tensor<8x16xf32>, %w: tensor<16x32xf32>, %t: tensor<8xi32>) -> (tensor<8xf32>) {
  %0 = nc.matmul %x, %w : tensor<8x16xf32>, tensor<16x32xf32> -> tensor<8x32xf32>
  %1 = nc.reduce max %0 axes [1] : tensor<8x32xf32> -> tensor<8xf32>
  %2 = nc.constant dense<0xFF800000> : tensor<8xf32>
  %3 = nc.max %2, %1 : tensor<8xf32>
  %4 = nc.abs %3 : tensor<8xf32>
  %5 = nc.constant dense<0x7F800000> : tensor<8xf32>
  %6 = nc.compare lt %4, %5 : tensor<8xf32>
  %7 = nc.constant dense<0.000000000e+00> : tensor<8xf32>
  %8 = nc.select %6, %3, %7 : tensor<8xf32>
  %9 = nc.stop_gradient %8 : tensor<8xf32>
  %10 = nc.reshape %9 : tensor<8xf32> -> tensor<8x1xf32>
  %11 = nc.broadcast %10 axes [0, 1] : tensor<8x1xf32> -> tensor<8x32xf32>
  %12 = nc.sub %0, %11 : tensor<8x32xf32>
  %13 = nc.exp %12 : tensor<8x32xf32>
  %14 = nc.reduce sum %13 axes [1] : tensor<8x32xf32> -> tensor<8xf32>
  %15 = nc.abs %14 : tensor<8xf32>
  %16 = nc.log %15 : tensor<8xf32>
  %17 = nc.add %16, %9 : tensor<8xf32>
  %18 = nc.iota axis 1 : tensor<8x32xi32>
  %19 = nc.reshape %t : tensor<8xi32> -> tensor<8x1xi32>
  %20 = nc.broadcast %19 axes [0, 1] : tensor<8x1xi32> -> tensor<8x32xi32>
  %21 = nc.compare eq %18, %20 : tensor<8x32xi32>
  %22 = nc.constant dense<0.000000000e+00> : tensor<8x32xf32>
  %23 = nc.select %21, %0, %22 : tensor<8x32xf32>
  %24 = nc.reduce sum %23 axes [1] : tensor<8x32xf32> -> tensor<8xf32>
  %25 = nc.sub %17, %24 : tensor<8xf32>
  return %25 : tensor<8xf32>
}
