// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=fuse-loss-softcap | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s
// RUN: ncc check %s --disable fuse-loss-softcap

!x = tensor<9x3xf32>
!w = tensor<3x13xf32>
!l = tensor<9x13xf32>
!r = tensor<9xf32>
!t = tensor<9xi32>

// CHECK-LABEL: @in_the_logit
// CHECK:         nc.linear_cross_entropy
// CHECK-NOT:       nc.softcap
// CHECK:           nc.tanh
// OFF-LABEL:   @in_the_logit
// OFF-NOT:       nc.linear_cross_entropy
// OFF:           nc.softcap {{.*}} : tensor<9x13xf32>
func.func @in_the_logit(%x: !x, %w: !w, %targets: !t) -> !r {
  // expected-remark@+1 {{fuse-loss-softcap: cap 2.00}}
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 13 : (!x, !w, !t) -> !r logit {
  ^bb0(%product: tensor<f32>):
    %capped = nc.softcap %product cap 2.0 : tensor<f32>
    nc.yield %capped : tensor<f32>
  }
  return %losses : !r
}

// CHECK-LABEL: @before_a_plain_log_sum_exp
// CHECK:         nc.softcap
func.func @before_a_plain_log_sum_exp(%x: !x, %w: !w) -> !r {
  %product = nc.matmul %x, %w : !x, !w -> !l
  // expected-remark@+1 {{fuse-loss-softcap declined: the log-sum-exp that reads it was not raised to a loss}}
  %logits = nc.softcap %product cap 2.0 : !l
  %weights = nc.exp %logits : !l
  %sum = nc.reduce sum %weights axes [1] : !l -> !r
  %lse = nc.log %sum : !r
  return %lse : !r
}
