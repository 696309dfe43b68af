// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=fuse-qk-norm | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!x = tensor<2x5x3x4xf32>
!lse = tensor<2x3x5xf32>

// CHECK-LABEL: @rms
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg2 causal norm rms eps 2.5
// OFF-LABEL:   @rms
// OFF-COUNT-2:   nc.rms_norm
func.func @rms(%q: !x, %k: !x, %v: !x) -> !x {
  %nq = nc.rms_norm %q eps 0.25 : !x
  %nk = nc.rms_norm %k eps 0.25 : !x
  // expected-remark@+2 {{fuse-qk-norm: rms norm}}
  // expected-remark@+1 {{bound-dot}}
  %y, %lse = nc.attention %nq, %nk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @l2
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg2 causal norm l2
func.func @l2(%q: !x, %k: !x, %v: !x) -> !x {
  %nq = nc.l2_norm %q eps 0.25 : !x
  %nk = nc.l2_norm %k eps 0.25 : !x
  // expected-remark@+2 {{fuse-qk-norm: l2 norm}}
  // expected-remark@+1 {{bound-dot}}
  %y, %lse = nc.attention %nq, %nk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @only_queries
// CHECK-NOT:     causal norm
func.func @only_queries(%q: !x, %k: !x, %v: !x) -> !x {
  %nq = nc.rms_norm %q eps 0.25 : !x
  // expected-remark@+1 {{fuse-qk-norm declined: only one of q and k is normed}}
  %y, %lse = nc.attention %nq, %k, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

func.func @two_epsilons(%q: !x, %k: !x, %v: !x) -> !x {
  %nq = nc.rms_norm %q eps 0.25 : !x
  %nk = nc.rms_norm %k eps 0.5 : !x
  // expected-remark@+1 {{fuse-qk-norm declined: q and k have different norms}}
  %y, %lse = nc.attention %nq, %nk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

func.func @over_all_heads(%x: tensor<2x5x12xf32>, %v: !x) -> !x {
  %normed = nc.rms_norm %x eps 0.25 : tensor<2x5x12xf32>
  %q = nc.reshape %normed : tensor<2x5x12xf32> -> !x
  // expected-remark@+1 {{fuse-qk-norm declined: the norm is not over one head}}
  %y, %lse = nc.attention %q, %q, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}
