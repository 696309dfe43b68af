// RUN: ncc-opt %s --nc-skip-zeros='remarks pairs' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-skip-zeros=disable=skip-zeros | not grep sparse
// RUN: ncc check %s

!m = tensor<64x64xf32>
!thin = tensor<64x8xf32>

// CHECK-LABEL: @squared_relu
// CHECK:         nc.matmul %{{.*}} sparse lhs
func.func @squared_relu(%h: !m, %w: !m) -> !m {
  %zero = nc.constant dense<0.0> : !m
  %relu = nc.max %h, %zero : !m
  %square = nc.mul %relu, %relu : !m
  // expected-remark@+1 {{skip-zeros: lhs has passed a ReLU, and its zeros are skipped}}
  %y = nc.matmul %square, %w : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @gradient_of_a_relu
// CHECK:         nc.matmul %{{.*}} sparse rhs
func.func @gradient_of_a_relu(%x: !m, %h: !m, %dy: !m) -> !m {
  %zero = nc.constant dense<0.0> : !m
  %positive = nc.compare gt %h, %zero : !m
  %dh = nc.select %positive, %dy, %zero : !m
  // expected-remark@+1 {{skip-zeros: rhs has passed a ReLU}}
  %dw = nc.matmul %x, %dh : !m, !m -> !m
  return %dw : !m
}

// CHECK-LABEL: @zeros_that_are_filled
// CHECK-NOT:     sparse
func.func @zeros_that_are_filled(%h: !m, %w: !m) -> !m {
  %zero = nc.constant dense<0.0> : !m
  %relu = nc.max %h, %zero : !m
  %sum = nc.add %relu, %w : !m
  %y = nc.matmul %sum, %w : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @nothing_to_gain
// CHECK-NOT:     sparse
func.func @nothing_to_gain(%h: !m, %w: !m, %v: !thin) -> (!m, !thin, !m) {
  %zero = nc.constant dense<0.0> : !m
  %relu = nc.max %h, %zero : !m
  // expected-remark@+1 {{skip-zeros declined: products of bf16 pairs are faster}}
  %y = nc.matmul %relu, %w reads bf16 : !m, !m -> !m
  // expected-remark@+1 {{skip-zeros declined: the product is too small}}
  %z = nc.matmul %relu, %v : !m, !thin -> !thin
  // expected-remark@+1 {{skip-zeros declined: decoding streams the packed weights}}
  %d = nc.matmul %relu, %w {nc.streamed} : !m, !m -> !m
  return %y, %z, %d : !m, !thin, !m
}
