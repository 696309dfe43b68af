// RUN: ncc-opt %s --nc-autodiff --split-input-file --verify-diagnostics

func.func private @looped(%x: tensor<4xf32>) -> tensor<f32> {
  // expected-error@+1 {{nc.loop has no gradient; keep it out of what nc.grad differentiates}}
  %sum = nc.loop(%x) trips 2 teams 1 sums 1 : (tensor<4xf32>) -> tensor<f32> {
  ^bb0(%slice: tensor<2xf32>, %total: tensor<f32>):
    %part = nc.reduce sum %slice axes [0] : tensor<2xf32> -> tensor<f32>
    %next = nc.add %total, %part : tensor<f32>
    nc.yield %next : tensor<f32>
  }
  return %sum : tensor<f32>
}

func.func @slope(%x: tensor<4xf32>) -> tensor<4xf32> {
  %sum, %dx = nc.grad @looped(%x) wrt [0] : (tensor<4xf32>) -> (tensor<f32>, tensor<4xf32>)
  return %dx : tensor<4xf32>
}

// -----

!cache = tensor<1x1x16x4xf32>
!rows = tensor<2x1x4xf32>

func.func private @cached(%cache: !cache, %slots: tensor<2xi32>, %rows: !rows) -> tensor<f32> {
  // expected-error@+1 {{nc.cache_write has no gradient}}
  %written = nc.cache_write %cache, %slots, %rows : !cache, tensor<2xi32>, !rows
  %sum = nc.reduce sum %written axes [0, 1, 2, 3] : !cache -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @slope(%cache: !cache, %slots: tensor<2xi32>, %rows: !rows) -> !rows {
  %sum, %drows = nc.grad @cached(%cache, %slots, %rows) wrt [2]
      : (!cache, tensor<2xi32>, !rows) -> (tensor<f32>, !rows)
  return %drows : !rows
}
