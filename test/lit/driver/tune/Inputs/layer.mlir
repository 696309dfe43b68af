func.func @layer(%x: tensor<96x64xf32> {nc.name = "x"},
                 %w: tensor<64x128xf32> {nc.name = "w", nc.role = "parameter"})
    -> (tensor<96x128xf32> {nc.name = "y"}) {
  %y = nc.matmul %x, %w : tensor<96x64xf32>, tensor<64x128xf32> -> tensor<96x128xf32>
  return %y : tensor<96x128xf32>
}
