// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise | FileCheck %s
// RUN: ncc check %s

!heads = tensor<2x3x5x4xf32>
!products = tensor<2x3x5x5xf32>
!scores = tensor<2x5x3x5xf32>

func.func private @products(%q: !heads, %k: !heads) -> !products {
  %keys = nc.transpose %k order [0, 1, 3, 2] : !heads -> tensor<2x3x4x5xf32>
  %products = nc.matmul %q, %keys : !heads, tensor<2x3x4x5xf32> -> !products
  return %products : !products
}

// The scores are [batch, query, head, key], as an einsum may leave them.
// CHECK-LABEL: @time_before_heads
// CHECK:         nc.attention {{.*}} causal
// CHECK-NOT:     nc.softmax
func.func @time_before_heads(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %products = call @products(%q, %k) : (!heads, !heads) -> !products
  %scores = nc.transpose %products order [0, 2, 1, 3] : !products -> !scores
  %query = nc.iota axis 1 : tensor<2x5x3x5xi32>
  %key = nc.iota axis 3 : tensor<2x5x3x5xi32>
  %seen = nc.compare le %key, %query : tensor<2x5x3x5xi32>
  %hidden = nc.constant dense<0xFF800000> : !scores
  %masked = nc.select %seen, %scores, %hidden : !scores
  %weights = nc.softmax %masked : !scores
  %rows = nc.transpose %weights order [0, 2, 1, 3] : !scores -> !products
  %out = nc.matmul %rows, %v : !products, !heads -> !heads
  return %out : !heads
}

// CHECK-LABEL: @over_the_queries
// CHECK-NOT:     nc.attention
// CHECK:         nc.softmax
func.func @over_the_queries(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %products = call @products(%q, %k) : (!heads, !heads) -> !products
  %scores = nc.transpose %products order [0, 3, 1, 2] : !products -> !scores
  %weights = nc.softmax %scores : !scores
  %rows = nc.transpose %weights order [0, 2, 3, 1] : !scores -> !products
  %out = nc.matmul %rows, %v : !products, !heads -> !heads
  return %out : !heads
}
