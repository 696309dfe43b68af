// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-attention | not grep 'nc.attention '
// RUN: ncc check %s

!q = tensor<2x4x7x3xf32>  // [batch, head, time, width]
!kt = tensor<2x4x3x7xf32>
!s = tensor<2x4x7x7xf32>
!p = tensor<2x4x7x7xi32>
!mask = tensor<2x4x7x7xi1>

func.func private @dots(%q: !q, %k: !q) -> !s {
  %kt = nc.transpose %k order [0, 1, 3, 2] : !q -> !kt
  %dots = nc.matmul %q, %kt : !q, !kt -> !s
  return %dots : !s
}

// How far each key lies behind each query.
func.func private @distance() -> !p {
  %query = nc.iota axis 2 : !p
  %key = nc.iota axis 3 : !p
  %distance = nc.sub %query, %key : !p
  return %distance : !p
}

func.func private @past() -> !mask {
  %distance = call @distance() : () -> !p
  %zero = nc.constant dense<0> : !p
  %past = nc.compare ge %distance, %zero : !p
  return %past : !mask
}

func.func private @hide(%seen: !mask, %scores: !s) -> !s {
  %never = nc.constant dense<0xFF800000> : !s
  %masked = nc.select %seen, %scores, %never : !s
  return %masked : !s
}

// CHECK-LABEL: @causal
// CHECK:         nc.attention {{.*}} causal :
// CHECK:           nc.softcap
// CHECK-NOT:     nc.matmul
func.func @causal(%q: !q, %k: !q, %v: !q) -> !q {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %capped = nc.softcap %dots cap 2.0 : !s
  %past = call @past() : () -> !mask
  %scores = call @hide(%past, %capped) : (!mask, !s) -> !s
  // expected-remark@+1 {{raise-attention: causal}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// The cap brings a hidden score back to -2, so every key counts and the mask is part of the score.
// CHECK-LABEL: @masks_then_caps
// CHECK:         nc.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} :
// CHECK:           nc.select
// CHECK:           nc.softcap
func.func @masks_then_caps(%q: !q, %k: !q, %v: !q) -> !q {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %past = call @past() : () -> !mask
  %masked = call @hide(%past, %dots) : (!mask, !s) -> !s
  %scores = nc.softcap %masked cap 2.0 : !s
  // expected-remark@+1 {{raise-attention: not causal}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @window_as_a_bias
// CHECK:         nc.attention {{.*}} causal window 3 leading 1 :
func.func @window_as_a_bias(%q: !q, %k: !q, %v: !q) -> !q {
  %distance = call @distance() : () -> !p
  %three = nc.constant dense<3> : !p
  %near = nc.compare lt %distance, %three : !p
  %key = nc.iota axis 3 : !p
  %zero = nc.constant dense<0> : !p
  %first = nc.compare eq %key, %zero : !p
  %kept = nc.or %near, %first : !mask
  %past = call @past() : () -> !mask
  %seen = nc.and %past, %kept : !mask
  %none = nc.constant dense<0.0> : !s
  %low = nc.constant dense<-3.40282347e38> : !s
  %bias = nc.select %seen, %none, %low : !s
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %scores = nc.add %dots, %bias : !s
  // expected-remark@+1 {{raise-attention: causal, window 3, leading 1}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @repeated_key_heads
// CHECK:         nc.attention {{.*}} : (tensor<2x7x4x3xf32>, tensor<2x7x2x3xf32>, tensor<2x7x2x3xf32>)
func.func @repeated_key_heads(%q: !q, %kv: tensor<2x2x7x3xf32>) -> !q {
  %copies = nc.broadcast %kv axes [0, 1, 3, 4] : tensor<2x2x7x3xf32> -> tensor<2x2x2x7x3xf32>
  %k = nc.reshape %copies : tensor<2x2x2x7x3xf32> -> !q
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  // expected-remark@+1 {{raise-attention: not causal}}
  %weights = nc.softmax %dots : !s
  %y = nc.matmul %weights, %k : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @alibi
// CHECK:         nc.attention
// CHECK-NEXT:    ^bb0(%{{.*}}: tensor<f32>, %[[HEAD:[a-z0-9]+]]: tensor<i32>,
// CHECK:           nc.compare eq %[[HEAD]]
func.func @alibi(%q: !q, %k: !q, %v: !q) -> !q {
  %slope = nc.constant dense<[0.5, 0.25, 0.125, 0.0625]> : tensor<4xf32>
  %slopes = nc.broadcast %slope axes [1] : tensor<4xf32> -> !s
  %steps = call @distance() : () -> !p
  %distance = nc.convert %steps : !p -> !s
  %penalty = nc.mul %slopes, %distance : !s
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %scores = nc.sub %dots, %penalty : !s
  // expected-remark@+1 {{raise-attention: not causal}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @learned_bias
// CHECK:         nc.attention {{.*}} captures(%arg3) unguarded
func.func @learned_bias(%q: !q, %k: !q, %v: !q, %bias: !s) -> !q {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %scores = nc.add %dots, %bias : !s
  // expected-remark@+1 {{raise-attention: not causal, reads 1 tensor}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @returns_the_weights
// CHECK-NOT:     nc.attention
func.func @returns_the_weights(%q: !q, %k: !q, %v: !q) -> (!q, !s) {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  // expected-remark@+1 {{raise-attention declined: the weights are used for more than the left operand of a matmul}}
  %weights = nc.softmax %dots : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y, %weights : !q, !s
}

// The last query's weights are even, so the mask stays in the score.
// CHECK-LABEL: @empty_row
// CHECK:         nc.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} unguarded :
// CHECK:           nc.select
func.func @empty_row(%q: !q, %k: !q, %v: !q) -> !q {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %past = call @past() : () -> !mask
  %low = nc.constant dense<-1.0e9> : !s
  %scores = nc.select %past, %low, %dots : !s
  // expected-remark@+1 {{raise-attention: not causal}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}

// CHECK-LABEL: @hides_one_diagonal
// CHECK:         nc.attention
// CHECK:           nc.compare ne
func.func @hides_one_diagonal(%q: !q, %k: !q, %v: !q) -> !q {
  %dots = call @dots(%q, %k) : (!q, !q) -> !s
  %distance = call @distance() : () -> !p
  %two = nc.constant dense<2> : !p
  %seen = nc.compare ne %distance, %two : !p
  %scores = call @hide(%seen, %dots) : (!mask, !s) -> !s
  // expected-remark@+1 {{raise-attention: not causal}}
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !q -> !q
  return %y : !q
}
