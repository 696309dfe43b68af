// RUN: ncc-opt %s --nc-lower-loss='remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-lower-loss=disable=skip-ignored | not grep nc.skippable
// RUN: ncc-opt %s --nc-lower-loss | ncc-opt --nc-inline | not grep nc.skippable
// RUN: ncc check %s --entry weighted

!x = tensor<1601x2xf32>
!w = tensor<2x2048xf32>
!row = tensor<2048xf32>
!r = tensor<1601xf32>

// The weights are computed after the loss, and about half are zero.
// CHECK-LABEL: @weighted
// CHECK:         nc.max
// CHECK:         nc.loop({{.*}}) trips 3 teams 1 sums 0 {nc.skippable}
// CHECK:           nc.gather %arg0
func.func @weighted(%x: !x, %w: !w, %signed: !r) -> !r {
  // expected-remark@+2 {{chunk-loss: 1601 tokens in chunks of 512}}
  // expected-remark@+1 {{skip-ignored: tokens that count come first}}
  %terms = nc.linear_loss(%x) times(%w) : (!x, !w) -> !r {
  ^bb0(%logits: !row):
    %most = nc.reduce max %logits axes [0] : !row -> tensor<f32>
    nc.yield %most : tensor<f32>
  }
  %zero = nc.constant dense<0.0> : !r
  %weights = nc.max %signed, %zero : !r
  %weighted = nc.mul %terms, %weights : !r
  return %weighted : !r
}

// A zero in place of a term would give 0 times infinity.
// CHECK-LABEL: @masked_after_a_logarithm
// CHECK-NOT:     nc.skippable
func.func @masked_after_a_logarithm(%x: !x, %w: !w, %weights: !r) -> !r {
  // expected-remark@+2 {{chunk-loss: 1601 tokens in chunks of 512}}
  // expected-remark@+1 {{skip-ignored declined: some term counts for every token}}
  %terms = nc.linear_loss(%x) times(%w) : (!x, !w) -> !r {
  ^bb0(%logits: !row):
    %most = nc.reduce max %logits axes [0] : !row -> tensor<f32>
    nc.yield %most : tensor<f32>
  }
  %logs = nc.log %terms : !r
  %weighted = nc.mul %logs, %weights : !r
  return %weighted : !r
}
