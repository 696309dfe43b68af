// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=fuse-rope | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!x = tensor<2x5x3x4xf32>
!lse = tensor<2x3x5xf32>
!table = tensor<5x2xf32>

// CHECK-LABEL: @alone
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg2 rope(%arg3, %arg4) causal :
// OFF-LABEL:   @alone
// OFF-COUNT-2:   nc.rope
func.func @alone(%q: !x, %k: !x, %v: !x, %cos: !table, %sin: !table) -> !x {
  %rq = nc.rope %q, %cos, %sin : !x, !table
  %rk = nc.rope %k, %cos, %sin : !x, !table
  // expected-remark@+1 {{fuse-rope: last}}
  %y, %lse = nc.attention %rq, %rk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @before_the_norm
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg2 rope(%arg3, %arg4) {{.*}} rope_first
func.func @before_the_norm(%q: !x, %k: !x, %v: !x, %cos: !table, %sin: !table) -> !x {
  %rq = nc.rope %q, %cos, %sin : !x, !table
  %rk = nc.rope %k, %cos, %sin : !x, !table
  %nq = nc.rms_norm %rq eps 0.25 : !x
  %nk = nc.rms_norm %rk eps 0.25 : !x
  // expected-remark@+3 {{fuse-rope: before the norm}}
  // expected-remark@+2 {{fuse-qk-norm}}
  // expected-remark@+1 {{bound-dot}}
  %y, %lse = nc.attention %nq, %nk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @only_queries
// CHECK-NOT:     rope(
func.func @only_queries(%q: !x, %k: !x, %v: !x, %cos: !table, %sin: !table) -> !x {
  %rq = nc.rope %q, %cos, %sin : !x, !table
  // expected-remark@+1 {{fuse-rope declined: only one of q and k is rotated}}
  %y, %lse = nc.attention %rq, %k, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

func.func @two_tables(%q: !x, %k: !x, %v: !x, %cos: !table, %sin: !table) -> !x {
  %rq = nc.rope %q, %cos, %sin : !x, !table
  %rk = nc.rope %k, %sin, %cos : !x, !table
  // expected-remark@+1 {{fuse-rope declined: q and k have different tables}}
  %y, %lse = nc.attention %rq, %rk, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}
