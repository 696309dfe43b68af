// RUN: ncc-opt %s --nc-fuse='prologues remarks' --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-fuse='prologues disable=fuse-prologue' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<50x50xf32>

// CHECK-LABEL: @cheap
// CHECK-NEXT:    nc.launch @matmul
// CHECK-NEXT:    return
// OFF-LABEL:   @cheap
// OFF-NEXT:      nc.launch
// OFF-NEXT:      nc.launch @matmul
func.func @cheap(%h: !m, %w: !m) -> !m {
  // expected-remark@+1 {{fuse-prologue: nc.mul is computed as the matmul reads it}}
  %square = nc.mul %h, %h : !m
  %y = nc.matmul %square, %w : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @costly
// CHECK-NEXT:    nc.launch @tanh
// CHECK-NEXT:    nc.launch @matmul
func.func @costly(%h: !m, %w: !m) -> !m {
  // expected-remark@+1 {{fuse-prologue declined: nc.tanh stays apart}}
  %tanh = nc.tanh %h : !m
  %y = nc.matmul %tanh, %w : !m, !m -> !m
  return %y : !m
}
