// RUN: ncc-opt %s --nc-decompose --nc-fuse='prologues disable=fuse-map,fuse-sibling remarks' \
// RUN:   --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-decompose --nc-fuse='prologues disable=fuse-qk-prologue' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!x = tensor<2x9x3x8xf32>
!half = tensor<2x9x3x4xf32>
!lse = tensor<2x3x9xf32>

// CHECK-LABEL: @gain_and_partial_rope
// CHECK-NEXT:    nc.launch @attention
// CHECK-NEXT:    return
// OFF-LABEL:   @gain_and_partial_rope
// OFF-NEXT:      nc.launch @r
func.func @gain_and_partial_rope(%x: !x, %k: !x, %gain: tensor<8xf32>, %cos: tensor<9x2xf32>,
                                 %sin: tensor<9x2xf32>) -> !x {
  %normed = nc.rms_norm %x eps 1.0e-6 : !x
  %gains = nc.broadcast %gain axes [3] : tensor<8xf32> -> !x
  %scaled = nc.mul %normed, %gains : !x
  %front = nc.slice %scaled axis 3 from 0 : !x -> !half
  %back = nc.slice %scaled axis 3 from 4 : !x -> !half
  %turned = nc.rope %front, %cos, %sin : !half, tensor<9x2xf32>
  %q = nc.concat %turned, %back axis 3 : !half, !half -> !x
  // expected-remark@+1 {{fuse-qk-prologue: q is normed or rotated as attention reads it}}
  %y, %lse = nc.attention %q, %k, %k causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @norm_of_all_heads
// CHECK:         nc.launch @rms_norm
// CHECK:         nc.launch @attention
func.func @norm_of_all_heads(%x: tensor<2x9x24xf32>, %k: !x) -> !x {
  %normed = nc.rms_norm %x eps 1.0e-6 : tensor<2x9x24xf32>
  %q = nc.reshape %normed : tensor<2x9x24xf32> -> !x
  // expected-remark@+1 {{fuse-qk-prologue declined: the norm of q spans several heads}}
  %y, %lse = nc.attention %q, %k, %k causal : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}
