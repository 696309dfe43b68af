// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=fuse-softcap | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s
// RUN: ncc check %s --disable fuse-softcap

!x = tensor<2x5x3x4xf32>
!lse = tensor<2x3x5xf32>

// CHECK-LABEL: @in_the_score
// CHECK:         nc.attention
// CHECK-NOT:       nc.softcap
// CHECK:           nc.tanh
// OFF-LABEL:   @in_the_score
// OFF-NOT:       nc.attention
// OFF:           nc.softcap {{.*}} : tensor<2x3x5x5xf32>
func.func @in_the_score(%q: !x, %k: !x, %v: !x) -> !x {
  // expected-remark@+1 {{fuse-softcap: cap 2.00}}
  %y, %lse = nc.attention %q, %k, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %capped = nc.softcap %dot cap 2.0 : tensor<f32>
    nc.yield %capped : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @on_the_queries
// CHECK-NEXT:    nc.softcap
func.func @on_the_queries(%q: !x, %k: !x, %v: !x) -> !x {
  // expected-remark@+1 {{fuse-softcap declined: it caps an operand of attention, not the scores}}
  %capped = nc.softcap %q cap 2.0 : !x
  %y, %lse = nc.attention %capped, %k, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @before_a_plain_softmax
// CHECK-NEXT:    nc.softcap
func.func @before_a_plain_softmax(%scores: !x, %bias: !x) -> !x {
  // expected-remark@+1 {{fuse-softcap declined: the softmax that reads it was not raised to attention}}
  %capped = nc.softcap %scores cap 2.0 : !x
  %biased = nc.add %capped, %bias : !x
  %weights = nc.softmax %biased : !x
  return %weights : !x
}
