// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=fuse-gain | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!x = tensor<2x5x3x4xf32>
!lse = tensor<2x3x5xf32>

// CHECK-LABEL: @both_sides
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg2
// CHECK:           nc.constant dense<-1.500000e+00>
// OFF-LABEL:   @both_sides
// OFF:           nc.mul %arg0
func.func @both_sides(%q: !x, %k: !x, %v: !x) -> !x {
  %gain = nc.constant dense<1.5> : !x
  %scaled = nc.mul %q, %gain : !x
  %negated = nc.neg %k : !x
  // expected-remark@+1 {{fuse-gain: gain -1.5000}}
  %y, %lse = nc.attention %scaled, %negated, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// A norm would undo the gain.
// CHECK-LABEL: @under_a_norm
// CHECK:         nc.mul %arg0
func.func @under_a_norm(%q: !x, %k: !x, %v: !x) -> !x {
  %gain = nc.constant dense<1.5> : !x
  %scaled = nc.mul %q, %gain : !x
  // expected-remark@+1 {{bound-dot}}
  %y, %lse = nc.attention %scaled, %k, %v causal norm rms eps 0.5 : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @tiny
// CHECK:         nc.mul %arg0
func.func @tiny(%q: !x, %k: !x, %v: !x) -> !x {
  %gain = nc.constant dense<1.0e-20> : !x
  %scaled = nc.mul %q, %gain : !x
  // expected-remark@+1 {{fuse-gain declined: the gain is so far from 1 that f32 may overflow}}
  %y, %lse = nc.attention %scaled, %k, %v causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}
