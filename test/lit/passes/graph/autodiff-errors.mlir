// RUN: ncc-opt %s --nc-autodiff --verify-diagnostics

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
