// A bound that was written by hand is not trusted.
// RUN: ncc-opt %s --nc-inline | FileCheck %s --implicit-check-not=dot_bound --implicit-check-not=nc.alongside
// RUN: ncc check %s
!q = tensor<1x5x2x6xf32>

// CHECK: nc.attention
func.func @f(%q: !q, %k: !q) -> !q {
  %out, %lse = nc.attention %q, %k, %k causal dot_bound 0.01 {nc.alongside}
      : (!q, !q, !q) -> (!q, tensor<1x2x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !q
}
