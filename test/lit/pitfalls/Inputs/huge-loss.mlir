!x = tensor<33x2048x8xf32>
!w = tensor<8x32768xf32>
!targets = tensor<33x2048xi32>
!losses = tensor<33x2048xf32>

func.func @losses(%x: !x, %w: !w, %targets: !targets) -> !losses {
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 32768
      : (!x, !w, !targets) -> !losses logit {
  ^bb0(%logit: tensor<f32>):
    nc.yield %logit : tensor<f32>
  }
  return %losses : !losses
}
