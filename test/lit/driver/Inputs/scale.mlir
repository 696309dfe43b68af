!m = tensor<40x16xf32>

func.func @scale(%x: !m {nc.name = "x", nc.batch_axis = 0},
                 %w: tensor<16x16xf32> {nc.name = "w", nc.role = "parameter", nc.default = 0.0625},
                 %rate: tensor<f32> {nc.name = "rate", nc.role = "hyperparameter", nc.default = 2.0})
    -> (!m {nc.name = "y"}) {
  %product = nc.matmul %x, %w : !m, tensor<16x16xf32> -> !m
  %capped = nc.softcap %product cap 1000.0 : !m
  %rates = nc.broadcast %rate axes [] : tensor<f32> -> !m
  %y = nc.mul %capped, %rates : !m
  return %y : !m
}
