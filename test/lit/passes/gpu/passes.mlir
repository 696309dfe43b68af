// RUN: ncc-opt %s --nc-store-bf16 | FileCheck %s --check-prefix BF16
// RUN: ncc-opt %s --nc-store-bf16=disable=store-bf16 | FileCheck %s --check-prefix OFF
// RUN: ncc-opt %s --nc-peel-attention | FileCheck %s --check-prefix PEEL
// RUN: ncc check %s --target cuda

// OFF-NOT: xbf16

!m = tensor<8x16xf32>
!w = tensor<16x16xf32>

// Each tensor is rounded once, under its views. A matmul that reads f32 is left alone.
// BF16-LABEL: @rounded
// BF16:      %[[H:.*]] = nc.tanh
// BF16-NEXT: %[[NARROW:.*]] = nc.convert %[[H]] : tensor<8x16xf32> -> tensor<8x16xbf16>
// BF16:      nc.convert %arg1 : tensor<16x16xf32> -> tensor<16x16xbf16>
// BF16-NOT:  -> tensor<{{.*}}xbf16>
// BF16:      nc.matmul %[[H]], %arg1 :
func.func @rounded(%x: !m, %w: !w) -> (!m, !m, !m) {
  %h = nc.tanh %x : !m
  %flipped = nc.transpose %w order [1, 0] : !w -> !w
  %0 = nc.matmul %h, %w reads bf16 : !m, !w -> !m
  %1 = nc.matmul %h, %flipped reads bf16 : !m, !w -> !m
  %2 = nc.matmul %h, %w : !m, !w -> !m
  return %0, %1, %2 : !m, !m, !m
}

// BF16-LABEL: @small_part
// BF16: nc.convert %{{.*}} : tensor<8x4xf32> -> tensor<8x4xbf16>
func.func @small_part(%x: !m, %w: tensor<4x16xf32>) -> !m {
  %part = nc.slice %x axis 1 from 0 : !m -> tensor<8x4xf32>
  %0 = nc.matmul %part, %w reads bf16 : tensor<8x4xf32>, tensor<4x16xf32> -> !m
  return %0 : !m
}

!q = tensor<1x6x2x8xf32>
!lse = tensor<1x2x6xf32>
!s = tensor<f32>
!i = tensor<i32>

// PEEL-LABEL: @normed
// PEEL:     nc.attention %[[Q:[0-9]+]], %[[K:[0-9]+]], %arg2 causal
// PEEL-NOT: norm rms
// PEEL:     nc.attention_grad %[[Q]], %[[K]], %arg2,
func.func @normed(%q: !q, %k: !q, %v: !q, %dout: !q) -> (!q, !q, !q) {
  %out, %lse = nc.attention %q, %k, %v causal norm rms eps 1.0e-6 : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  %d:3 = nc.attention_grad %q, %k, %v, %out, %lse, %dout causal norm rms eps 1.0e-6
      : (!q, !q, !q, !q, !lse, !q) -> (!q, !q, !q) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    %one = nc.constant dense<1.0> : !s
    nc.yield %dot, %one : !s, !s
  }
  return %d#0, %d#1, %d#2 : !q, !q, !q
}
